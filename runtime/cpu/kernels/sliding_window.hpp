// The geometry that convolution and pooling share. Fewer than three spatial axes are given leading axes of size 1.
#pragma once

#include <array>
#include <vector>

#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {

class SlidingWindow {
 public:
  using Point = std::array<int64_t, program::Window::kMaxRank>;

  /// One position of the window, relative to its first.
  struct Tap {
    Point displacement;
    int64_t pixels;  // The same as a distance in the input.
  };

  /// Where the window lies for one output pixel.
  struct Placement {
    int64_t item;
    Point output;
    Point origin;   // Of the first tap; negative in the padding.
    int64_t pixel;  // The same as a position in the input.
  };

  SlidingWindow(const program::Window& window, const TensorType& input, const TensorType& result);

  const std::vector<Tap>& taps() const { return taps_; }
  int64_t outputWidth() const { return output_[2]; }
  int64_t stepInWidth() const { return strides_[2]; }

  /// How many taps in a row read neighbouring pixels.
  int64_t adjacentTaps() const { return adjacentTaps_; }

  /// The output columns whose windows reach into neither the left nor the right padding.
  Range innerColumns() const { return inner_[2]; }

  Placement placeAt(int64_t outputPixel) const;

  /// Moves on by `count` output pixels, which must not pass the end of the row.
  void advance(Placement& placement, int64_t count = 1) const {
    placement.output[2] += count;
    placement.origin[2] += count * strides_[2];
    placement.pixel += count * strides_[2];
    if (placement.output[2] == output_[2]) startNextRow(placement);
  }

  bool touchesPadding(const Placement& placement) const {
    const auto outside = [&](int axis) {
      return placement.output[axis] < inner_[axis].begin || placement.output[axis] >= inner_[axis].end;
    };
    return outside(2) || outside(1) || outside(0);
  }

  /// How many output pixels of the row, from this one on, touch no padding.
  int64_t innerPixelsFrom(const Placement& placement) const {
    return touchesPadding(placement) ? 0 : std::min(inner_[2].end, output_[2]) - placement.output[2];
  }

  /// The first of these output pixels, as far as they all touch the padding, or lie in one row and none does.
  Range firstAlike(Range pixels) const;

  bool readsInput(const Placement& placement, const Tap& tap) const {
    const auto inside = [&](int axis) {
      const int64_t coordinate = placement.origin[axis] + tap.displacement[axis];
      return coordinate >= 0 && coordinate < input_[axis];
    };
    return inside(2) && inside(1) && inside(0);
  }

 private:
  void startNextRow(Placement& placement) const;

  Point input_{1, 1, 1};
  Point output_{1, 1, 1};
  Point strides_{1, 1, 1};
  Point padBefore_{};
  std::array<Range, program::Window::kMaxRank> inner_{{{0, 1}, {0, 1}, {0, 1}}};
  std::vector<Tap> taps_;
  int64_t adjacentTaps_;
};

/// The kernel of a pool or a depthwise convolution, whose channels do not mix.
Kernel prepareChannelwise(simd::WindowOperation operation, const SlidingWindow& window, const TensorType& result,
                          const Finish& finish);

}  // namespace poprt::kernels
