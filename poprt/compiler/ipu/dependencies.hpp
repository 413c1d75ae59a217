// What constrains the order of a graph's steps on the tiles, and what that order costs in memory.
#pragma once

#include <functional>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::ipu {

/// A reshape of an activation is no step, and lives in its operand's memory.
bool isAlias(const Graph& graph, const Node& node);
inline bool isActivation(const Node& node) { return node.isInput() || node.primitive() != nullptr; }

/// For each value, the one whose memory it is.
std::vector<Value> ownersOf(const Graph& graph);

std::vector<Value> primitivesOf(const Graph& graph);

/// For each node, the primitives that must run before it: its operands, and the conditions that guard it.
std::vector<std::vector<Value>> predecessorsOf(const Graph& graph);

/// For each node, the sum of the sizes of the activations that wait for it or a later one, and of those that are live
/// while it runs. An input arrives for its first use.
struct LiveSizes {
  std::vector<int64_t> before;
  std::vector<int64_t> during;
};
LiveSizes liveSizesOf(const Graph& graph, const std::function<int64_t(const TensorType&)>& sizeOf);

}  // namespace poprt::compiler::ipu
