#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/constant_pool.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::ipu {

/// What would make a model fit, as far as that was found by compiling it again.
struct MemoryCures {
  std::vector<std::string> flags;  // Each would do alone.
  bool hasSmallerBatch = false;    // Copies of a model at a smaller batch serve more than one that is spread over IPUs.
};
using CureFinder = std::function<MemoryCures(const TilePlan& overflowing)>;

/// Places every tensor, splits every step, and counts the cycles. Several graphs are fused: all their constants are on
/// the chip, and their activations take turns. Each primitive must have a tiling rule; see takeApartForTiles.
///
/// Throws if a tile overflows, unless that is allowed. With `findCures`, the error says what would fit.
TilePlan planTiles(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants,
                   const CureFinder& findCures = {});

/// Whether the plan would fit, and Poplar's too.
bool fitsWithPoplar(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants);

}  // namespace poprt::compiler::ipu
