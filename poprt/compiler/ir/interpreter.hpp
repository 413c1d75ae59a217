// Runs a graph as it stands, one kernel at a time, for the tools that look at its values.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::inline ir {

using InputValues = std::map<std::string, Constant>;
using Observer = std::function<void(Value value, const Constant& result)>;

/// Returns the outputs. `observe` sees each input and each primitive's result, in order.
///
/// An input that is not given is seeded: normal noise for floats, any bytes for uint8 and int8, and otherwise ones.
std::vector<Constant> interpret(const Graph& graph, const InputValues& inputs, const Observer& observe = {});

}  // namespace poprt::compiler::inline ir
