// Exporters compute shapes with ordinary operators on small integer tensors: Shape, Gather, Concat, Mul and the like.
// Where a shape is open, those tensors hold expressions, and are folded here as constants are elsewhere.
#pragma once

#include <optional>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::inline ir {

/// The elements of a small constant of indices or bools, or those of a SizeValues node.
std::optional<Sizes> sizesIn(const Node& node);

/// The elements of a primitive's result, if some operand holds open sizes and they can be followed through it.
std::optional<Sizes> foldSizes(const Graph& graph, const Primitive& primitive, const std::vector<Value>& operands,
                               const TensorType& result);

}  // namespace poprt::compiler::inline ir
