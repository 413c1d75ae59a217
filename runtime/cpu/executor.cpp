#include "runtime/device/cpu_executor.hpp"

#include <algorithm>
#include <new>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/device/profiler.hpp"
#include "runtime/program/narrow_types.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::device {

using program::TensorIndex;

CpuExecutor::CpuExecutor(LinkedProgram linked) : linked_(std::move(linked)) {
  const program::Program& program = linked_.program;
  try {
    deriveConstants();
    arena_ = popef::io::allocate(program.arenaBytes);
    for (const program::Step& step : program.steps) {
      BoundStep& bound = steps_.emplace_back();
      // A chain is the kernel of its last step.
      if (steps_.size() > 1 && (&step - 1)->feedsNext) bound.operands = std::move((&bound - 1)->operands);
      for (const TensorIndex operand : step.operands) bound.operands.push_back(addressOf(operand));
      bound.result = addressInArena(step.result);
    }
    for (const program::Tensor& tensor : program.tensors) inUse_.push_back(tensor.type);
    prepareFor(0, 0);
  } catch (const std::bad_alloc&) {
    fail("not enough memory to load the model, whose activations take {} bytes", program.arenaBytes);
  }
}

void CpuExecutor::deriveConstants() {
  const program::Program& program = linked_.program;
  std::vector<int> readersLeft(program.tensors.size());
  for (const auto* steps : {&program.derivations, &program.steps}) {
    for (const program::Step& step : *steps) {
      for (const TensorIndex operand : step.operands) ++readersLeft[operand];
    }
  }
  for (const TensorIndex output : program.outputs) ++readersLeft[output];

  for (const program::Step& step : program.derivations) {
    std::vector<popef::io::Bytes> operands;
    operands.reserve(step.operands.size());
    for (const TensorIndex operand : step.operands) {
      operands.push_back(popef::io::Bytes::borrow(linked_.constants[operand], program.tensors[operand].type.bytes()));
    }
    derived_[step.result] =
        withContext([&] { return "node " + inQuotes(step.name); },
                    [&] { return kernels::evaluate(step.primitive, program.operandTypes(step), operands); });
    linked_.constants[step.result] = derived_[step.result].data();
    for (const TensorIndex operand : step.operands) {
      if (--readersLeft[operand] == 0) derived_.erase(operand);
    }
  }
}

// A primitive on the first rows of its operands is the same primitive, and preparing a kernel takes microseconds.
void CpuExecutor::prepareFor(int64_t tokens, int64_t requests) {
  if (preparedFor_ == std::pair(tokens, requests)) return;
  preparedFor_.reset();
  const program::Program& program = linked_.program;
  for (std::size_t index = 0; index < inUse_.size(); ++index) {
    const program::Tensor& tensor = program.tensors[index];
    if (tensor.extent == program::Extent::kFixed) continue;
    const int64_t used = tensor.extent == program::Extent::kTokens ? tokens : requests;
    if (used < 0 || used > tensor.type.dim(0) / tensor.rowsEach)
      fail("the pack has no room for {} tokens in {} requests", tokens, requests);
    inUse_[index].shape[0] = used == 0 ? tensor.type.dim(0) : used * tensor.rowsEach;
  }

  int64_t scratchBytes = 0;
  std::vector<kernels::Stage> chain;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const program::Step& step = program.steps[index];
    const std::vector<program::TensorType> operands = typesInUse(step);
    program::Primitive primitive = step.primitive;
    if (auto* copy = std::get_if<program::Copy>(&primitive)) copy->view.shape = inUse_[step.result].shape;
    if (infer(primitive, operands) != inUse_[step.result]) fail("node '{}' cannot run on a part of a pack", step.name);
    if (step.feedsNext || !chain.empty()) chain.push_back({primitive, operands});
    if (step.feedsNext) continue;
    steps_[index].kernel =
        chain.empty() ? kernels::makeKernel(primitive, operands) : kernels::makeChainKernel(std::exchange(chain, {}));
    scratchBytes = std::max(scratchBytes, steps_[index].kernel.scratchBytes);
  }
  if (scratchBytes > scratchBytes_) {
    scratch_ = popef::io::allocate(scratchBytes * base::threadCount());
    scratchBytes_ = scratchBytes;
  }
  preparedFor_ = {tokens, requests};
}

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void CpuExecutor::run(const model_runtime::Batch& batch) {
  const program::Program& program = linked_.program;
  const program::ModelRanges model = modelOf(program, batch);
  prepareFor(batch.tokens, batch.requests);
  const base::BusyThread busy;
  for (auto buffer = batch.inputs.begin(); const TensorIndex tensor : model.inputs.of(program.inputs)) {
    unpackElements(inUse_[tensor], *buffer++, addressInArena(tensor));
  }

  const auto isTrue = [&](TensorIndex tensor) { return *static_cast<const uint8_t*>(addressOf(tensor)) != 0; };
  for (auto& [branch, taken] : branches_) taken.reset();
  Profiler* const profiler = Profiler::active();
  std::vector<std::tuple<int64_t, Profiler::Clock::time_point, Profiler::Clock::time_point>> timings;
  for (int64_t index = model.steps.begin; index < model.steps.end; ++index) {
    const program::Step& described = program.steps[index];
    if (described.feedsNext ||
        !program.runs(described, [&](const program::Guard& guard) { return isTrue(guard.condition); }))
      continue;
    if (const auto* choose = std::get_if<program::Choose>(&described.primitive))
      branches_[choose->branch] = isTrue(described.operands[0]);
    const BoundStep& step = steps_[index];
    const auto start = profiler != nullptr ? Profiler::Clock::now() : Profiler::Clock::time_point();
    withContext([&] { return "node " + inQuotes(described.name); },
                [&] { step.kernel.run({step.operands, step.result, scratch_.get(), scratchBytes_}); });
    if (profiler != nullptr) timings.push_back({index, start, Profiler::Clock::now()});
  }
  for (const auto& [last, start, end] : timings) {
    std::vector<kernels::Stage> stages;
    for (int64_t index = last; index == last || (index >= 0 && program.steps[index].feedsNext); --index) {
      stages.push_back({program.steps[index].primitive, typesInUse(program.steps[index])});
    }
    profiler->record(last, program.steps[last].name, stages, start, end);
  }

  for (auto buffer = batch.outputs.begin(); const TensorIndex tensor : model.outputs.of(program.outputs)) {
    packElements(inUse_[tensor], static_cast<const std::byte*>(addressOf(tensor)), *buffer++);
  }
}

int64_t CpuExecutor::plannedCycles(std::size_t model) const {
  const program::TilePlan* plan = linked_.program.tilePlan.get();
  if (plan == nullptr) return 0;
  const auto taken = [&](const program::Guard& guard) {
    return branches_.contains(guard.branch) ? branches_.at(guard.branch).value_or(guard.runsIf) : guard.runsIf;
  };
  int64_t cycles = 0;
  const program::Range steps = plan->program.model(model).steps;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    if (!plan->steps[step].servesHost() && plan->program.runs(plan->program.steps[step], taken))
      cycles += plan->steps[step].cycles.total();
  }
  return cycles;
}

std::vector<program::TensorType> CpuExecutor::typesInUse(const program::Step& step) const {
  std::vector<program::TensorType> types;
  types.reserve(step.operands.size());
  for (const TensorIndex operand : step.operands) types.push_back(inUse_[operand]);
  return types;
}

std::byte* CpuExecutor::addressInArena(TensorIndex tensor) const {
  return arena_.get() + linked_.program.tensors[tensor].offset;
}

const void* CpuExecutor::addressOf(TensorIndex tensor) const {
  return linked_.program.tensors[tensor].constant ? linked_.constants[tensor] : addressInArena(tensor);
}

}  // namespace poprt::device
