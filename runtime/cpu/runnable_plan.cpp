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
  if (plan_.edges == Edges::kInPlace) findEdges();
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

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void RunnablePlan::run(const program::Invocation& invocation, program::BranchesTaken& branches) const {
  const base::BusyThread busy;
  for (auto buffer = invocation.inputs.begin(); const auto& [type, place] : plan_.inputs)
    unpackElements(*type, *buffer++, writable(place));
  for (auto& [branch, taken] : branches) taken.reset();
  callKernels(invocation, &branches, 0);
  for (auto buffer = invocation.outputs.begin(); const auto& [type, place] : plan_.outputs)
    packElements(*type, static_cast<const std::byte*>(addresses_[place]), *buffer++);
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
