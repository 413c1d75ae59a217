#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/plan/constant_pool.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler {

/// Places every tensor, splits every step, and counts the cycles. Throws if a tile overflows, unless that is allowed.
TilePlan planTiles(const Graph& graph, const CompilerOptions& options, ConstantPool& constants);

}  // namespace poprt::compiler
