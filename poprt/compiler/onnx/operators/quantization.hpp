// A product of two results of DequantizeLinear runs on their bytes. These give nothing where that cannot be done.
#pragma once

#include <optional>

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// Of the node's first two inputs, of which the second is a constant matrix.
std::optional<Value> multiplyDequantized(OnnxNode& node, bool transposesRight);

/// Without the bias.
std::optional<Value> convolveDequantized(OnnxNode& node);

}  // namespace poprt::compiler::onnx
