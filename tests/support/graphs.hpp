#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"
#include "tests/support/tensors.hpp"

namespace poprt::test {

using compiler::Graph;

/// Reads the text form, exactly as written. A value may have any label, a primitive's type may be left out, and so may
/// an opcode's arguments: `%y = add(%a, %b)`. A constant without values gets seeded ones.
Graph parseGraph(const std::string& text);

/// Runs each node's kernel in turn, on seeded inputs.
std::vector<Array> interpret(const Graph& graph);

/// The primitives in order, each with its epilogue, or as its opcodes: "matmul+bias+clamp add+tanh".
std::string outline(const Graph& graph);

/// The outline after a pass, which must leave a valid graph that computes the same.
std::string outlineAfter(Graph (*pass)(Graph), const std::string& text);

}  // namespace poprt::test
