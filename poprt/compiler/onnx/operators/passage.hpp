#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// How a tensor, a sequence or an optional gets into or out of a body: as plain tensors, its *parts*, which suit each
/// value that it may have there.
class Passage {
 public:
  Passage(const OnnxNode& node, Value value);

  /// Makes it suit the other's values too. Sizes with symbols from `firstInnerSymbol` on mean nothing outside the body,
  /// and are dropped. Returns whether anything has changed.
  bool widen(const Passage& other, int64_t firstInnerSymbol);

  std::vector<Value> partsOf(const OnnxNode& node, Value value) const;

  /// For the parts, with a new symbol for each size that may change.
  std::vector<Sizes> newShapes(Builder& graph) const;

  Value assemble(OnnxNode& node, const std::vector<Value>& parts) const;

  /// Of the tensor or the items. Nothing for a sequence that is always empty, and so has no parts.
  std::optional<int64_t> rank() const { return element_ ? std::optional(std::ssize(sizes_)) : std::nullopt; }

 private:
  enum class Kind { kTensor, kOptional, kSequence };

  Kind kind_ = Kind::kTensor;
  std::optional<DataType> element_;
  CommonSizes sizes_;
};

}  // namespace poprt::compiler::onnx
