#pragma once

#include "poprt/compiler/plan/constant_pool.hpp"
#include "poprt/compiler/plan/outlining.hpp"
#include "runtime/ipu/cycle_model.hpp"

namespace poprt::compiler {

/// The steps of a tile plan in order, with those that serve the host or cross between IPUs, and a home for each tensor.
/// Offsets and splits are still to be decided. `spreadsInputs` is createHostTransferableTensorWithOffset.
TilePlan scheduleForTiles(std::span<const OutlinedGraph> graphs, const sim::Chip& chip, bool spreadsInputs,
                          ConstantPool& constants);

/// No chunk is shorter, so that a small tensor is not ground into single elements.
constexpr int64_t kHomeGrain = 16;

/// Activations of one size all have the same home on an IPU, so an elementwise step on them needs no exchange.
Home usualHome(const sim::Chip& chip, const TensorType& type, int64_t ipu = 0);

}  // namespace poprt::compiler
