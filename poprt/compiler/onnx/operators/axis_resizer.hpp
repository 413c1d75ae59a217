// Resizes one axis. Each position of the result is a weighted sum of a few of the input, and nodes work out which. For
// fixed sizes those nodes fold to tables.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// Resize's attributes.
struct ResizeMode {
  /// Before opset 11 there were few.
  ResizeMode(OnnxNode& node, bool legacy);

  bool crops() const { return transformation == "tf_crop_and_resize"; }

  std::string mode;
  std::string transformation;
  std::string rounding;  // Empty before opset 11.
  double cubic;
  float outside;
  bool excludesOutside;
  bool antialiases;
};

/// Its values are float32 scalars.
struct ResizedAxis {
  int64_t index = 0;
  Size from;
  Size to;
  Value scale{};
  bool scaleIsRatio = false;  // The scale is `to / from`, rounded.
  Value start{};              // Of the region that is cropped, as a share of the input.
  Value end{};
};

class AxisResizer {
 public:
  AxisResizer(OnnxNode& node, const ResizeMode& how, ResizedAxis axis);

  bool changesNothing() const;

  /// Unless the mode is nearest, `x` is float32 or float64.
  Value resize(Value x);

  /// Puts the extrapolation value where a cropped region reaches past the input.
  Value fillOutside(Value x);

 private:
  Value number(const Size& size, DataType real = DataType::F32) const { return graph_.cast(graph_.size(size), real); }
  Value positions(DataType real) const { return graph_.cast(graph_.ramp(1, 0, axis_.to), real); }
  Value alongAxis(Value values, Value x) const;

  Value unlessUnchanged(Value resized, Value untouched);
  std::optional<int64_t> repeats() const;
  Value sources(DataType real);
  Value nearest();
  Value clamped(Value positions);
  Value weightAt(Value distance);
  Value interpolate(Value x);

  OnnxNode& node_;
  Builder& graph_;
  const ResizeMode& how_;
  ResizedAxis axis_;
};

}  // namespace poprt::compiler::onnx
