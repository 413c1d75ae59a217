#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::inline ir {

/// The conditions under which a graph's values are needed. A condition is given as the index of its value.
struct Guards {
  std::vector<Guard> guards;
  std::vector<int32_t> ofValue;
};

/// A value is guarded if every use of it leads to one side of a Choose, and the condition is known before it.
Guards findGuards(const Graph& graph);

}  // namespace poprt::compiler::inline ir
