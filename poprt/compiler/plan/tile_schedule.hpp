#pragma once

#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/plan/constant_pool.hpp"
#include "runtime/ipu/cycle_model.hpp"

namespace poprt::compiler {

/// The steps of a tile plan in order, with those that serve the host, and a home for each tensor. Offsets and splits
/// are still to be decided. `spreadsInputs` is createHostTransferableTensorWithOffset.
TilePlan scheduleForTiles(std::span<const Graph> graphs, const ipu::Chip& chip, bool spreadsInputs,
                          ConstantPool& constants);

/// No chunk is shorter, so that a small tensor is not ground into single elements.
constexpr int64_t kHomeGrain = 16;

}  // namespace poprt::compiler
