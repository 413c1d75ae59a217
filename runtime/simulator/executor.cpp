#include "runtime/device/tile_executor.hpp"

#include <algorithm>
#include <map>

#include "runtime/base/text.hpp"
#include "runtime/kernels/kernel.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::device {
namespace {

using namespace program;  // NOLINT(google-build-using-namespace)
using popef::io::Bytes;

/// The archive holds each weight once, as the CPU wants it. The tiles get it back in its plain layout.
Bytes plainBytesOf(const popef::TensorReader& blob, const TensorType& plain) {
  const TensorType stored = TensorType::from(blob.info.tensorInfo());
  checkType(stored);
  Bytes bytes = Bytes::borrow(blob.data(), blob.size());
  if (blob.info.tensorInfo() == plain.blobInfo() || plain.count() == 0) return bytes;
  if (stored.element != plain.element || stored.rank() < 3 || stored.count() == 0 || plain.rank() < 2) {
    fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
  }
  if (stored.element == DataType::S8) {  // [panels, quads, 16, 4] -> [quads * 4, panels * 16] -> [depth, columns]
    if (stored.rank() != 4 || plain.rank() != 2) fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
    const Bytes padded =
        kernels::evaluate(Copy{View::transposed(stored.shape, Shape{1, 3, 0, 2})}, {&stored, 1}, {&bytes, 1});
    return kernels::evaluate(Copy{{plain.shape, {stored.dim(0) * stored.dim(2), 1}}}, {&stored, 1}, {&padded, 1});
  }
  // [groups, panels, depth, 16] -> [depth, groups, panels * 16] -> [depth, groups, columns]
  const int64_t groups = stored.countBefore(stored.rank() - 3);
  const View rows = View::transposed({groups, stored.dim(-3), stored.dim(-2), stored.dim(-1)}, Shape{2, 0, 1, 3});
  const Bytes padded = kernels::evaluate(Copy{rows}, {&stored, 1}, {&bytes, 1});
  View columns =
      View::whole({stored.dim(-2), groups, stored.dim(-3) * stored.dim(-1)}).slice(2, 0, plain.dim(-1) / groups);
  if (product(columns.shape) != plain.count()) fail("the data for '{}' is not {}", blob.info.name(), toString(plain));
  return kernels::evaluate(Copy{columns}, {&stored, 1}, {&padded, 1});
}

}  // namespace

TileExecutor::TileExecutor(LinkedProgram linked, Interceptor interceptor)
    : linked_(std::move(linked)),
      interceptor_(std::move(interceptor)),
      plan_(*linked_.program.tilePlan),
      chip_(plan_),
      memory_(chip_, plan_),
      expander_(chip_, plan_, memory_),
      machine_(chip_, memory_.codeBytes()) {
  if (!memory_.fits()) fail("{}", memory_.describeOverflow());
  expander_.prepare([&](const sim::TileInstruction& instruction) { machine_.run(instruction); });
  const TensorBlobs blobs(*linked_.model);
  for (TensorIndex index = 0; index < plan_.program.tensors.size(); ++index) {
    const Tensor& tensor = plan_.program.tensors[index];
    if (tensor.constant) write(index, plainBytesOf(blobs.at(*tensor.constant), tensor.type).span());
  }
}

int64_t TileExecutor::run(const model_runtime::Batch& batch) {
  const Program& program = plan_.program;
  const ModelRanges model = modelOf(program, batch);
  std::multimap<int64_t, std::size_t> arrivals;
  std::multimap<int64_t, std::size_t> departures;
  for (const int64_t time : model.inputs.of(plan_.inputTimes)) arrivals.emplace(time, arrivals.size());
  for (const int64_t time : model.outputs.of(plan_.outputTimes)) departures.emplace(time, departures.size());

  std::vector<std::vector<std::byte>> results(batch.outputs.size());  // Its buffers change only if all goes well.
  int64_t cycles = 0;
  for (int64_t time = model.steps.begin; time <= model.steps.end; ++time) {
    for (auto [arrival, end] = arrivals.equal_range(time); arrival != end; ++arrival) {
      const TensorIndex tensor = program.inputs[model.inputs.begin + arrival->second];
      std::vector<std::byte> bytes(program.tensors[tensor].type.bytes());
      unpackElements(program.tensors[tensor].type, batch.inputs[arrival->second], bytes.data());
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

    const auto execute = [&](sim::TileInstruction instruction) {
      if (interceptor_) interceptor_(instruction);
      const Cycles counted = machine_.run(instruction);
      if (!plan_.steps[time].servesHost()) cycles += counted.total();
    };
    withContext([&] { return "node " + inQuotes(program.steps[time].name); }, [&] { expander_.expand(time, execute); });
  }
  for (std::size_t index = 0; index < results.size(); ++index)
    packElements(program.tensors[program.outputs[model.outputs.begin + index]].type, results[index].data(),
                 batch.outputs[index]);
  return cycles;
}

}  // namespace poprt::device
