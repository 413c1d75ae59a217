// What operators on numbers do where they meet strings.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// They broadcast against each other.
Value areEqualStrings(OnnxNode& node, Value a, Value b);
Value selectStrings(Builder& graph, Value condition, Value ifTrue, Value ifFalse);

/// From numbers to strings, or from strings to the widest type of the same kind as `element`.
Value convertStrings(OnnxNode& node, Value x, DataType element);

}  // namespace poprt::compiler::onnx
