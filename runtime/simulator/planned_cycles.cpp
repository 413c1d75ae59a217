#include "runtime/simulator/planned_cycles.hpp"

#include "runtime/simulator/equal_steps.hpp"
#include "runtime/simulator/expand.hpp"
#include "runtime/simulator/split_step.hpp"

namespace poprt::simulator {

void countCycles(TilePlan& plan) {
  const Chip chip(plan);
  const MemoryMap memory(chip, plan);
  if (!memory.isWithinLimit()) {
    fail(
        "Out of memory on tile {}: {} bytes needed, which is past the limit of {} times a tile's memory; use "
        "--ipu_version cpu",
        memory.fullestTile(), memory.tileBytes()[memory.fullestTile()], kMaxIpus);
  }

  std::vector<std::string> keys;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    const auto& [perTile, perPass, looksUp] = plan.steps[step].split;
    keys.push_back(
        formatted("{}{}{}{}", SplitStep(chip, plan, step).signature(), toString(perTile), toString(perPass), looksUp));
  }
  const Expander expander(chip, plan, memory);
  const auto cycles = onceForEachKey<Cycles>(keys, [&](std::size_t step) {
    Cycles sum;
    expander.expand(step, [&](const TileInstruction& instruction) { sum += cyclesOf(chip, instruction); });
    return sum;
  });
  for (std::size_t step = 0; step < plan.steps.size(); ++step) plan.steps[step].cycles = cycles[step];
  plan.cycleModel = kCycleModel;
}

int64_t plannedCycles(const program::TilePlan& plan, std::size_t model, const program::BranchesTaken& branches) {
  // Steps under a branch that the run has no record of are counted.
  const auto conditionOf = [&](const program::Guard& guard) {
    const auto taken = branches.find(guard.branch);
    return taken == branches.end() ? guard.runsIf : taken->second.value_or(guard.runsIf);
  };
  int64_t cycles = 0;
  const program::Range steps = plan.program.model(model).steps;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    if (!plan.steps[step].servesHost() && plan.program.runs(plan.program.steps[step], conditionOf))
      cycles += plan.steps[step].cycles.total();
  }
  return cycles;
}

}  // namespace poprt::simulator
