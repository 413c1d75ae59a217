#pragma once

#include "poprt/compiler/ipu/outlining.hpp"
#include "poprt/compiler/ir/constant_pool.hpp"
#include "runtime/simulator/cycle_model.hpp"

namespace poprt::compiler::ipu {

/// The steps of a tile plan in order, with those that serve the host or cross between IPUs, and a mapping for each
/// tensor. Offsets and splits are still to be decided. `staggersInputs` is createHostTransferableTensorWithOffset.
TilePlan scheduleForTiles(std::span<const OutlinedGraph> graphs, const simulator::Chip& chip, bool staggersInputs,
                          ConstantPool& constants);

/// No chunk is shorter, so that a small tensor is not ground into single elements.
constexpr int64_t kMappingGrain = 16;

/// Activations of one size all have the same mapping on an IPU, so an elementwise step on them needs no exchange.
TileMapping usualMapping(const simulator::Chip& chip, const TensorType& type, int64_t ipu = 0);

}  // namespace poprt::compiler::ipu
