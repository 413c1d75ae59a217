#pragma once

#include "runtime/program/tensor_type.hpp"

namespace poprt::program {

/// A window that slides over one to three spatial axes.
struct Window {
  static constexpr int64_t kMaxRank = 3;
  Shape size;
  Shape strides;
  Shape dilations;
  Sizes padBefore;
  Sizes padAfter;

  int64_t rank() const { return std::ssize(size); }
  int64_t extent(int64_t axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  void check() const;

  /// Whether each patch is one input pixel, in order.
  bool isPointwise() const;

  /// For an input [batch, spatial..., channels], the output's shape with this many channels.
  Sizes slideOver(const TensorType& input, const Size& channels) const;

  void describe(auto& attribute) {
    attribute("size", size);
    attribute("strides", strides);
    attribute("dilations", dilations);
    attribute("pad_before", padBefore);
    attribute("pad_after", padAfter);
  }
};

}  // namespace poprt::program
