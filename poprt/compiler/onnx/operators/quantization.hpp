// What the lowerings of quantised operators share.
#pragma once

#include <optional>

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

// A product of two results of DequantizeLinear runs on their bytes. These two give nothing where that cannot be done.

/// Of the node's first two inputs, of which the second is a constant matrix.
std::optional<Value> multiplyDequantized(OnnxNode& node, bool transposesRight);

/// Without the bias.
std::optional<Value> convolveDequantized(OnnxNode& node);

/// Adds the zero point to a value that has been divided by its scale, and rounds it to `type`. Both are float32.
Value quantize(Builder& graph, Value scaled, Value zero, DataType type, bool saturates = true);

/// Quantises by the scale at this input of the node and the zero point after it. `type` serves if there is no zero
/// point.
Value quantizedResult(OnnxNode& node, Value x, std::size_t index, DataType type);

struct ScaledBytes {
  Value bytes;
  Value scale;  // It broadcasts against the product.
  std::optional<Value> zero;
};

/// The product in float32, from exact sums of the bytes.
Value multiplyScaled(Builder& graph, const ScaledBytes& left, const ScaledBytes& right);

/// What DynamicQuantizeLinear makes of float32.
ScaledBytes quantizedByRange(Builder& graph, Value x);

/// Back to float32.
Value valuesOf(Builder& graph, const ScaledBytes& quantized);

}  // namespace poprt::compiler::onnx
