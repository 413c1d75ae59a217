// A program takes and gives only tensors of numbers. Any other value crosses as several, which docs/archive-format.md
// lists.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// Adds the graph's inputs for such a value. `shape` is that of its tensors, and `symbols` counts the inputs' symbols.
Value addInputParts(Graph& graph, OnnxNode& node, const popef::ValueInfo& input, const Sizes& shape, int64_t& symbols);

/// Adds the graph's outputs for any value, and corrects its declaration.
void addOutputParts(Graph& graph, OnnxNode& node, Value value, popef::ValueInfo& output);

/// Puts the sizes that are fixed into a declaration.
void noteFixedSizes(const Sizes& shape, popef::ValueInfo& value);

}  // namespace poprt::compiler::onnx
