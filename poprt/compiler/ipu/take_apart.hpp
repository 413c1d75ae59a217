#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::ipu {

/// Undoes the fusions that suit a cache and not a tile, which leaves only primitives with a tiling rule: attention
/// becomes its products and softmax, epilogues become elementwise steps, and long rows become reductions that can be
/// split.
Graph takeApartForTiles(Graph graph, bool halfPartials);

}  // namespace poprt::compiler::ipu
