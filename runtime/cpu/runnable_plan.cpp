#include "runtime/cpu/runnable_plan.hpp"

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/profiler.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::cpu {

RunnablePlan::RunnablePlan(Plan plan, const program::Program& program, std::span<const void* const> constants)
    : plan_(std::move(plan)), program_(program), constants_(constants), addresses_(plan_.places.size()) {
  for (const Call& each : plan_.calls) {
    auto& [stages, kernel] = *each.work;
    if (!kernel.run)
      kernel =
          stages.size() > 1 ? makeChainKernel(stages) : kernels::makeKernel(stages[0].primitive, stages[0].operands);
    scratchBytes_ = std::max(scratchBytes_, kernel.scratchBytes);
  }
  plan_.edges == Edges::kInPlace ? findEdges() : findLargeEdges();
}

// Only floats qualify. Indices and flags are checked or cleaned once, which memory that the caller can change would
// undo.
void RunnablePlan::findLargeEdges() {
  constexpr int64_t kLargeEdgeBytes = 16 << 10;
  std::vector<Transfer> transfers = plan_.inputs;
  transfers.insert(transfers.end(), plan_.outputs.begin(), plan_.outputs.end());
  largeEdges_.resize(transfers.size());
  const auto isLarge = [](const Transfer& each) {
    return each.type->element == program::DataType::F32 && each.type->bytes() >= kLargeEdgeBytes;
  };
  if (std::ranges::none_of(transfers, isLarge)) return;
  // A tensor that several transfers share, as those of a shared batch do, stays in the arena.
  constexpr int kNone = -1;
  constexpr int kShared = -2;
  std::vector<int> transferOf(program_.tensors.size(), kNone);
  for (int index = 0; const Transfer& transfer : transfers) {
    const program::TensorIndex tensor = program_.ownerOf(plan_.places[transfer.place].tensor);
    transferOf[tensor] =
        transferOf[tensor] == kNone && isLarge(transfer) && constants_[tensor] == nullptr ? index : kShared;
    ++index;
  }
  for (std::size_t place = 0; place < plan_.places.size(); ++place) {
    if (const int index = transferOf[program_.ownerOf(plan_.places[place].tensor)]; index >= 0)
      largeEdges_[index].push_back(place);
  }
}

bool RunnablePlan::bindTransfer(const Transfer& transfer, std::size_t index, const void* buffer, bool mayUse) {
  if (largeEdges_[index].empty()) return false;
  const bool isInPlace = mayUse && reinterpret_cast<uintptr_t>(buffer) % alignof(float) == 0;
  const int64_t start = plan_.places[transfer.place].offset;
  const std::byte* const data = isInPlace ? static_cast<const std::byte*>(buffer) : arena_ + start;
  for (const std::size_t place : largeEdges_[index]) addresses_[place] = data + (plan_.places[place].offset - start);
  return isInPlace;
}

void RunnablePlan::findEdges() {
  std::vector<std::optional<std::size_t>> edgeOf(program_.tensors.size());
  for (const auto* transfers : {&plan_.inputs, &plan_.outputs}) {
    for (const auto& [type, place] : *transfers) {
      edgeOf[plan_.places[place].tensor] = edges_.size();
      edges_.push_back({plan_.places[place].tensor, type->bytes(), transfers == &plan_.inputs});
    }
  }
  for (std::size_t place = 0; place < plan_.places.size(); ++place) {
    if (const auto edge = edgeOf[program_.ownerOf(plan_.places[place].tensor)]) edges_[*edge].places.push_back(place);
  }
}

void RunnablePlan::claim(Workspace& workspace) {
  workspace.arena.reserve(plan_.arenaBytes);
  workspace.scratch.reserve(scratchBytes_ * base::threadCount());
  scratch_ = workspace.scratch.memory.get();
  if (std::exchange(arena_, workspace.arena.memory.get()) == workspace.arena.memory.get()) return;
  for (std::size_t index = 0; const auto& [tensor, offset] : plan_.places) {
    const auto* constant = static_cast<const std::byte*>(constants_[tensor]);
    addresses_[index++] = (constant != nullptr ? constant : arena_) + offset;
  }
}

bool RunnablePlan::call(const Call& call, int worker) const {
  const program::Step& step = program_.steps[call.step];
  const std::size_t result = call.firstPlace + call.operandCount;
  if (std::size_t condition = result; !program_.runs(step, [&](const program::Guard&) { return isTrue(++condition); }))
    return false;
  withContext([&] { return "node " + inQuotes(step.name); },
              [&] {
                call.work->kernel.run({std::span(addresses_).subspan(call.firstPlace, call.operandCount),
                                       writable(result), scratch_ + worker * scratchBytes_, scratchBytes_});
              });
  return true;
}

// Small inputs and outputs pass through the arena, which costs little. Large inputs are read where they lie. Large
// outputs are written where they go if they are private: then none overlaps an input, or shows a request that failed.
void RunnablePlan::run(const program::Invocation& invocation, program::BranchesTaken& branches) {
  const base::BusyThread busy;
  const std::size_t inputs = plan_.inputs.size();
  for (std::size_t index = 0; index < inputs; ++index) {
    const Transfer& input = plan_.inputs[index];
    if (!bindTransfer(input, index, invocation.inputs[index], true))
      unpackElements(*input.type, invocation.inputs[index], writable(input.place));
  }
  for (std::size_t index = 0; index < plan_.outputs.size(); ++index)
    bindTransfer(plan_.outputs[index], inputs + index, invocation.outputs[index], invocation.outputsArePrivate);
  for (auto& [branch, taken] : branches) taken.reset();
  callKernels(invocation, &branches, 0);
  for (auto buffer = invocation.outputs.begin(); const auto& [type, place] : plan_.outputs) {
    if (addresses_[place] != *buffer) packElements(*type, static_cast<const std::byte*>(addresses_[place]), *buffer);
    ++buffer;
  }
}

void RunnablePlan::callKernels(const program::Invocation& invocation, program::BranchesTaken* branches,
                               int64_t firstIndex) const {
  Profiler* const profiler = Profiler::active();
  std::vector<std::tuple<std::size_t, Profiler::Clock::time_point, Profiler::Clock::time_point>> timings;
  for (std::size_t index = 0; index < plan_.calls.size(); ++index) {
    invocation.pass(program::Checkpoint::kBetweenSteps);
    const Call& next = plan_.calls[index];
    if (next.abreast > 1 && profiler == nullptr) {
      // Within a loop, a kernel's own loops run on this thread alone, as worker 0.
      base::parallelFor(next.abreast, [&](int64_t later, int worker) { call(plan_.calls[index + later], worker); });
      index += next.abreast - 1;
      continue;
    }
    const auto start = profiler != nullptr ? Profiler::Clock::now() : Profiler::Clock::time_point();
    if (!call(next, 0)) continue;
    if (profiler != nullptr) timings.emplace_back(index, start, Profiler::Clock::now());
    if (const auto* choose = std::get_if<program::Choose>(&program_.steps[next.step].primitive);
        choose != nullptr && branches != nullptr)
      (*branches)[choose->branch] = isTrue(next.firstPlace);
  }
  for (const auto& [index, start, end] : timings) {
    const Call& timed = plan_.calls[index];
    profiler->record(firstIndex + index, program_.steps[timed.step].name, timed.work->stages, start, end);
  }
}

}  // namespace poprt::cpu
