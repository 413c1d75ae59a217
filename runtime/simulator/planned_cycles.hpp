#pragma once

#include "runtime/program/invocation.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::simulator {

/// Gives each step the cycles of the very instructions that the tile machine would run for it.
void countCycles(program::TilePlan& plan);

/// The cycles that the tile machine would count for one run of a model that takes these branches, read from the plan
/// without running it. Host transfers are left out.
int64_t plannedCycles(const program::TilePlan& plan, std::size_t model, const program::BranchesTaken& branches);

}  // namespace poprt::simulator
