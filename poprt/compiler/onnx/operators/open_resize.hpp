// Resizes an axis whose size is open. There is no table of sources then, so each request computes its own.
#pragma once

#include <string>

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

/// Resize's attributes.
struct ResizeMode {
  std::string mode;
  std::string transformation;
  std::string rounding;  // Empty before opset 11.
  double cubic = 0;
  bool excludesOutside = false;
  bool antialiases = false;
};

/// The size that a scale makes of an open one. Throws unless float32 would compute it exactly.
Size scaledSize(const Size& size, float scale);

/// `scale` is the node's own, if it has scales and not sizes.
Value resizeOpenAxis(Builder& graph, const ResizeMode& how, Value x, int64_t axis, const Size& to,
                     std::optional<float> scale);

}  // namespace poprt::compiler::onnx
