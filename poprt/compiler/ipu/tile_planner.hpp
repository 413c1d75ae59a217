#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/constant_pool.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::ipu {

/// Places every tensor, splits every step, and counts the cycles. Throws if a tile overflows, unless that is allowed.
/// Several graphs are fused: all their constants are on the chip, and their activations take turns. Each primitive must
/// have a tiling rule; see takeApartForTiles.
TilePlan planTiles(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants);

}  // namespace poprt::compiler::ipu
