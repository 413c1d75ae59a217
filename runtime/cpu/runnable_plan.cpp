#include "runtime/cpu/runnable_plan.hpp"

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"
#include "runtime/cpu/profiler.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::cpu {

void Workspace::Block::reserve(int64_t needed) {
  if (memory && bytes >= needed) return;
  // Fresh pages are slow to touch, and those that are never touched cost nothing. So what grows once gets room to
  // spare.
  const int64_t size = memory ? needed + needed / 2 : needed;
  *this = {};  // The old memory goes first.
  *this = {popef::io::allocateLarge(size), size};
}

RunnablePlan::RunnablePlan(Plan plan, const program::Program& program, std::span<const void* const> constants)
    : plan_(std::move(plan)), program_(program), constants_(constants), addresses_(plan_.places.size()) {
  for (const Call& each : plan_.calls) {
    auto& [stages, kernel] = *each.work;
    if (!kernel.run)
      kernel =
          stages.size() > 1 ? makeChainKernel(stages) : kernels::makeKernel(stages[0].primitive, stages[0].operands);
    scratchBytes_ = std::max(scratchBytes_, kernel.scratchBytes);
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
                                       inArena(result), scratch_ + worker * scratchBytes_, scratchBytes_});
              });
  return true;
}

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void RunnablePlan::run(const program::Invocation& invocation, program::BranchesTaken& branches) const {
  const base::BusyThread busy;
  for (auto buffer = invocation.inputs.begin(); const auto& [type, place] : plan_.inputs)
    unpackElements(*type, *buffer++, inArena(place));

  for (auto& [branch, taken] : branches) taken.reset();
  Profiler* const profiler = Profiler::active();
  std::vector<std::tuple<std::size_t, Profiler::Clock::time_point, Profiler::Clock::time_point>> timings;
  for (std::size_t index = 0; index < plan_.calls.size(); ++index) {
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
    if (const auto* choose = std::get_if<program::Choose>(&program_.steps[next.step].primitive))
      branches[choose->branch] = isTrue(next.firstPlace);
  }
  for (const auto& [index, start, end] : timings) {
    const Call& timed = plan_.calls[index];
    profiler->record(index, program_.steps[timed.step].name, timed.work->stages, start, end);
  }

  for (auto buffer = invocation.outputs.begin(); const auto& [type, place] : plan_.outputs)
    packElements(*type, static_cast<const std::byte*>(addresses_[place]), *buffer++);
}

}  // namespace poprt::cpu
