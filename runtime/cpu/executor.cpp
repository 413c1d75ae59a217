#include "runtime/cpu/executor.hpp"

#include <algorithm>
#include <new>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/profiler.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::cpu {

using program::TensorIndex;

void Workspace::Block::reserve(int64_t needed) {
  if (memory && bytes >= needed) return;
  *this = {};  // The old memory goes first.
  *this = {popef::io::allocate(needed), needed};
}

Executor::Executor(const program::Program& program, std::vector<const void*> constants,
                   std::shared_ptr<Workspace> workspace)
    : program_(program),
      constants_(std::move(constants)),
      workspace_(std::move(workspace)),
      steps_(program.steps.size()) {
  try {
    deriveConstants();
    inUse_.reserve(program_.tensors.size());
    for (const program::Tensor& tensor : program_.tensors) inUse_.push_back(tensor.type);
    prepareFor(0, 0);
    claimWorkspace();
  } catch (const std::bad_alloc&) {
    fail("not enough memory to load the model, whose activations take {} bytes", program_.arenaBytes);
  }
}

void Executor::claimWorkspace() {
  workspace_->arena.reserve(program_.arenaBytes);
  workspace_->scratch.reserve(scratchBytes_ * base::threadCount());
  if (arena_ == workspace_->arena.memory.get()) return;
  arena_ = workspace_->arena.memory.get();
  try {
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      BoundStep& bound = steps_[index];
      bound.operands.clear();
      // A chain is the kernel of its last step.
      if (index > 0 && program_.steps[index - 1].feedsNext) bound.operands = steps_[index - 1].operands;
      for (const TensorIndex operand : program_.steps[index].operands) bound.operands.push_back(addressOf(operand));
      bound.result = addressInArena(program_.steps[index].result);
    }
  } catch (const std::bad_alloc&) {
    arena_ = nullptr;
    throw;
  }
}

void Executor::deriveConstants() {
  if (program_.derivations.empty()) return;
  std::vector<int> readersLeft(program_.tensors.size());
  for (const auto* steps : {&program_.derivations, &program_.steps}) {
    for (const program::Step& step : *steps) {
      for (const TensorIndex operand : step.operands) ++readersLeft[operand];
    }
  }
  for (const TensorIndex output : program_.outputs) ++readersLeft[output];

  for (const program::Step& step : program_.derivations) {
    std::vector<popef::io::Bytes> operands;
    operands.reserve(step.operands.size());
    for (const TensorIndex operand : step.operands) {
      operands.push_back(popef::io::Bytes::borrow(constants_[operand], program_.tensors[operand].type.bytes()));
    }
    derived_[step.result] =
        withContext([&] { return "node " + inQuotes(step.name); },
                    [&] { return kernels::evaluate(step.primitive, program_.operandTypes(step), operands); });
    constants_[step.result] = derived_[step.result].data();
    for (const TensorIndex operand : step.operands) {
      if (--readersLeft[operand] == 0) derived_.erase(operand);
    }
  }
}

// A primitive on the first rows of its operands is the same primitive, and preparing a kernel takes microseconds.
void Executor::prepareFor(int64_t tokens, int64_t requests) {
  if (preparedFor_ == std::pair(tokens, requests)) return;
  preparedFor_.reset();
  for (std::size_t index = 0; index < inUse_.size(); ++index) {
    const program::Tensor& tensor = program_.tensors[index];
    if (tensor.extent == program::Extent::kFixed) continue;
    const int64_t used = tensor.extent == program::Extent::kTokens ? tokens : requests;
    if (used < 0 || used > tensor.type.dim(0) / tensor.rowsEach)
      fail("the pack has no room for {} tokens in {} requests", tokens, requests);
    inUse_[index].shape.set(0, used == 0 ? tensor.type.dim(0) : used * tensor.rowsEach);
  }

  std::vector<kernels::Stage> chain;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const program::Step& step = program_.steps[index];
    const std::vector<program::TensorType> operands = typesInUse(step);
    program::Primitive primitive = step.primitive;
    if (auto* copy = std::get_if<program::Copy>(&primitive)) copy->view.shape = inUse_[step.result].shape;
    if ((tokens != 0 || requests != 0) && infer(primitive, operands) != inUse_[step.result])
      fail("node '{}' cannot run on a part of a pack", step.name);
    if (step.feedsNext || !chain.empty()) chain.push_back({primitive, operands});
    if (step.feedsNext) continue;
    steps_[index].kernel =
        chain.empty() ? kernels::makeKernel(primitive, operands) : kernels::makeChainKernel(std::exchange(chain, {}));
    scratchBytes_ = std::max(scratchBytes_, steps_[index].kernel.scratchBytes);
  }
  preparedFor_ = {tokens, requests};
}

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void Executor::run(const program::Invocation& invocation) {
  const program::ModelRanges& model = invocation.model;
  prepareFor(invocation.tokens, invocation.requests);
  claimWorkspace();
  const base::BusyThread busy;
  for (auto buffer = invocation.inputs.begin(); const TensorIndex tensor : model.inputs.of(program_.inputs)) {
    unpackElements(inUse_[tensor], *buffer++, addressInArena(tensor));
  }

  const auto isTrue = [&](TensorIndex tensor) { return *static_cast<const uint8_t*>(addressOf(tensor)) != 0; };
  for (auto& [branch, taken] : branches_) taken.reset();
  Profiler* const profiler = Profiler::active();
  std::vector<std::tuple<int64_t, Profiler::Clock::time_point, Profiler::Clock::time_point>> timings;
  for (int64_t index = model.steps.begin; index < model.steps.end; ++index) {
    const program::Step& described = program_.steps[index];
    if (described.feedsNext ||
        !program_.runs(described, [&](const program::Guard& guard) { return isTrue(guard.condition); }))
      continue;
    if (const auto* choose = std::get_if<program::Choose>(&described.primitive))
      branches_[choose->branch] = isTrue(described.operands[0]);
    const BoundStep& step = steps_[index];
    const auto start = profiler != nullptr ? Profiler::Clock::now() : Profiler::Clock::time_point();
    withContext(
        [&] { return "node " + inQuotes(described.name); },
        [&] { step.kernel.run({step.operands, step.result, workspace_->scratch.memory.get(), scratchBytes_}); });
    if (profiler != nullptr) timings.push_back({index, start, Profiler::Clock::now()});
  }
  for (const auto& [last, start, end] : timings) {
    std::vector<kernels::Stage> stages;
    for (int64_t index = last; index == last || (index >= 0 && program_.steps[index].feedsNext); --index) {
      stages.push_back({program_.steps[index].primitive, typesInUse(program_.steps[index])});
    }
    profiler->record(last, program_.steps[last].name, stages, start, end);
  }

  for (auto buffer = invocation.outputs.begin(); const TensorIndex tensor : model.outputs.of(program_.outputs)) {
    packElements(inUse_[tensor], static_cast<const std::byte*>(addressOf(tensor)), *buffer++);
  }
}

std::vector<program::TensorType> Executor::typesInUse(const program::Step& step) const {
  std::vector<program::TensorType> types;
  types.reserve(step.operands.size());
  for (const TensorIndex operand : step.operands) types.push_back(inUse_[operand]);
  return types;
}

std::byte* Executor::addressInArena(TensorIndex tensor) const { return arena_ + program_.tensors[tensor].offset; }

const void* Executor::addressOf(TensorIndex tensor) const {
  return program_.tensors[tensor].constant ? constants_[tensor] : addressInArena(tensor);
}

}  // namespace poprt::cpu
