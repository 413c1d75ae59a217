#pragma once

#include <vector>

#include "runtime/simulator/cycle_model.hpp"

namespace poprt::compiler::ipu {

/// What a step's live tensors leave of the arena: the largest gap between them, and all from `top` on.
struct FreeSpace {
  program::Range largest;
  int64_t top;
};

/// Gives each activation its offset on its tiles, by liveness. With `inPlace`, elementwise results may overwrite their
/// operands. Returns the free space on each step's IPU while it runs.
std::vector<FreeSpace> placeInTileArena(const simulator::Chip& chip, program::TilePlan& plan, bool inPlace);

}  // namespace poprt::compiler::ipu
