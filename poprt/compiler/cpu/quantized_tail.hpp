#pragma once

#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::cpu {

/// (values - zero) * scale, where the values are bytes if it was made from any.
struct Dequantization {
  Dequantization(const Builder& graph, Value value);

  Value values;
  float zero = 0;
  float scale = 1;  // Positive.
};

/// Whether it is a QuantizedProduct, or a MatMul that could become one.
bool multipliesBytes(const Node& node);

/// The rule that takes one more elementwise operation into the product of bytes before it.
std::optional<Value> extendQuantizedProduct(passes::Rewriter& graph, Value root);

}  // namespace poprt::compiler::cpu
