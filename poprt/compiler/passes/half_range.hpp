// Finds the values that float16 cannot hold, as far as the graph shows it without any data.
#pragma once

#include <string_view>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::passes {

/// For each node, why it must stay float32. Empty if it need not.
std::vector<std::string_view> findReasonsForFloat32(const Graph& graph);

/// Whether this operand is the additive mask of an attention, which may be float32 while the rest is float16.
bool isAttentionMask(const Node& node, std::size_t operand);

}  // namespace poprt::compiler::passes
