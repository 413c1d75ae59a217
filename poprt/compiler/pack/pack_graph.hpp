#pragma once

#include "poprt/compiler/pack/two_lengths.hpp"

namespace poprt::compiler::pack {

/// Turns a model for one request into one for a pack of them, in which no request can affect another. Throws for a
/// node that mixes tokens in a way that it cannot confine. Adds each tensor's shape to `packing`.
///
/// The model's inputs and outputs become [tokens, ...] or [requests, ...]. Four int32 inputs follow, which PackRunner
/// fills: each token's request and position, and each request's start and length.
Graph packGraph(const TwoLengths& model, Packing& packing);

}  // namespace poprt::compiler::pack
