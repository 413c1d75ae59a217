#include "runtime/simulator/planned_cycles.hpp"

namespace poprt::simulator {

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
