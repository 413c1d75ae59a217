#pragma once

#include <vector>

#include "runtime/ipu/cycle_model.hpp"

namespace poprt::compiler {

/// What a step's live tensors leave of the arena: the largest gap between them, and all from `top` on.
struct FreeSpace {
  program::Range largest;
  int64_t top;
};

/// Gives each activation its offset on its tiles, by liveness. Returns the free space during each step.
std::vector<FreeSpace> placeInTileArena(const ipu::Chip& chip, program::TilePlan& plan);

}  // namespace poprt::compiler
