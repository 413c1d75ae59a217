// The last part of planning: offsets and splits for a schedule.
#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::ipu {

/// Places the activations and splits each step. Returns whether every tile has room.
bool splitSteps(program::TilePlan& plan, const CompilerOptions& options);

}  // namespace poprt::compiler::ipu
