// The last part of planning: offsets, splits and cycles for a schedule.
#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::ipu {

/// Places the activations and splits each step. Returns whether every tile has room.
bool splitSteps(program::TilePlan& plan, const CompilerOptions& options);

/// The search only estimates. This counts the cycles of the very instructions that the tile machine would run.
void countCycles(program::TilePlan& plan);

}  // namespace poprt::compiler::ipu
