#include "runtime/simulator/executor.hpp"

#include <algorithm>
#include <map>

#include "runtime/base/text.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::simulator {

Executor::Executor(const TilePlan& plan, const ConstantReader& readConstant, Interceptor interceptor)
    : interceptor_(std::move(interceptor)),
      plan_(plan),
      chip_(plan_),
      memory_(chip_, plan_),
      expander_(chip_, plan_, memory_),
      machine_(chip_, memory_.codeBytes()) {
  if (!memory_.fits()) fail("{}", memory_.describeOverflow());
  expander_.prepare([&](const TileInstruction& instruction) { machine_.run(instruction); });
  for (TensorIndex index = 0; index < plan_.program.tensors.size(); ++index) {
    const Tensor& tensor = plan_.program.tensors[index];
    if (tensor.constant) write(index, readConstant(tensor).span());
  }
}

int64_t Executor::run(const Invocation& invocation) {
  const Program& program = plan_.program;
  const ModelRanges& model = invocation.model;
  std::multimap<int64_t, std::size_t> arrivals;
  std::multimap<int64_t, std::size_t> departures;
  for (const int64_t time : model.inputs.of(plan_.inputTimes)) arrivals.emplace(time, arrivals.size());
  for (const int64_t time : model.outputs.of(plan_.outputTimes)) departures.emplace(time, departures.size());

  std::vector<std::vector<std::byte>> results(invocation.outputs.size());  // Its buffers change only if all goes well.
  int64_t cycles = 0;
  for (int64_t time = model.steps.begin; time <= model.steps.end; ++time) {
    for (auto [arrival, end] = arrivals.equal_range(time); arrival != end; ++arrival) {
      const TensorIndex tensor = program.inputs[model.inputs.begin + arrival->second];
      std::vector<std::byte> bytes(program.tensors[tensor].type.bytes());
      unpackElements(program.tensors[tensor].type, invocation.inputs[arrival->second], bytes.data());
      write(tensor, bytes);
    }
    for (auto [departure, end] = departures.equal_range(time); departure != end; ++departure) {
      results[departure->second] = read(program.outputs[model.outputs.begin + departure->second]);
    }
    if (time == model.steps.end) break;
    if (const Step& step = program.steps[time];
        !program.runs(step, [&](const Guard& guard) { return read(guard.condition).front() != std::byte{0}; })) {
      // A Choose is sent both of its operands, so the one that it drops must be there to send.
      write(step.result, std::vector<std::byte>(program.tensors[step.result].type.bytes()));
      continue;
    }

    const auto execute = [&](TileInstruction instruction) {
      if (interceptor_) interceptor_(instruction);
      const Cycles counted = machine_.run(instruction);
      if (!plan_.steps[time].servesHost()) cycles += counted.total();
    };
    withContext([&] { return "node " + inQuotes(program.steps[time].name); }, [&] { expander_.expand(time, execute); });
  }
  for (std::size_t index = 0; index < results.size(); ++index)
    packElements(program.tensors[program.outputs[model.outputs.begin + index]].type, results[index].data(),
                 invocation.outputs[index]);
  return cycles;
}

}  // namespace poprt::simulator
