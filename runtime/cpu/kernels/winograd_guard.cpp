// A plain 3x3 convolution rounds each result relative to the values in its own window. Winograd's transforms mix all
// 6x6 inputs of a tile, so each of its 4x4 results is rounded relative to the largest value in the whole tile. That
// matters where a window is far smaller than its tile: beside one huge pixel, or under a mask, where a window of zeros
// must give zero.
#include "runtime/cpu/kernels/winograd_guard.hpp"

#include <algorithm>
#include <limits>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {
namespace {

using simd::kWinogradSide;
using simd::kWinogradStep;

/// How many times larger than any of its windows a tile's largest value may be, which costs that window up to four
/// bits. Activations are seldom so uneven over so few pixels.
constexpr float kMaxUnevenness = 16;

class WinogradGuard {
 public:
  WinogradGuard(const program::Convolution& convolution, const TensorType& input, const TensorType& result,
                DirectPixels direct)
      : input_(input.shape),
        output_(result.shape),
        padBefore_(convolution.window.padBefore),
        tilesDown_(ceilDiv(output_[1], kWinogradStep)),
        tilesAcross_(ceilDiv(output_[2], kWinogradStep)),
        width_(tilesAcross_ * kWinogradStep + kWinogradSide - kWinogradStep),
        direct_(std::move(direct)) {}

  int64_t tileRows() const { return output_[0] * tilesDown_; }
  int64_t scratchFloats() const {
    return kProductScratchFloats + roundUp(kWinogradSide * width_, program::kPanelWidth);
  }

  void checkTileRow(const Buffers& buffers, int64_t index, float* scratch) const {
    const int64_t item = index / tilesDown_;
    const int64_t top = index % tilesDown_ * kWinogradStep;
    const int64_t rows = std::min<int64_t>(kWinogradStep, output_[1] - top);
    float* const magnitudes = scratch + kProductScratchFloats;
    measure(buffers, item, top, magnitudes);

    // Neighbouring tiles are computed together, so that they share each pass over the weights.
    for (int64_t first = 0; first < tilesAcross_; ++first) {
      int64_t end = first;
      while (end < tilesAcross_ && isUneven(magnitudes, end * kWinogradStep, rows)) ++end;
      const int64_t right = std::min(end * kWinogradStep, output_[2]);
      for (int64_t left = first * kWinogradStep; left < right; left += kMaxBlockRows) {
        for (int64_t row = top; row < top + rows; ++row) {
          const int64_t rowStart = (item * output_[1] + row) * output_[2];
          direct_(buffers, {rowStart + left, rowStart + std::min(left + kMaxBlockRows, right)}, scratch);
        }
      }
      first = end;  // That tile has been found even.
    }
  }

 private:
  /// The largest magnitude of each pixel that a row of tiles reads, as [kWinogradSide, width_]. Padding is zero.
  void measure(const Buffers& buffers, int64_t item, int64_t top, float* magnitudes) const {
    std::fill_n(magnitudes, kWinogradSide * width_, 0.0F);
    for (int64_t row = 0; row < kWinogradSide; ++row) {
      const int64_t y = top + row - padBefore_[0];
      if (y < 0 || y >= input_[1]) continue;
      simd::largestMagnitudes(buffers.operand(0) + (item * input_[1] + y) * input_[2] * input_[3], input_[2], input_[3],
                              magnitudes + row * width_ + padBefore_[1]);
    }
  }

  /// For the tile that starts at column `left` and has this many rows of results.
  bool isUneven(const float* magnitudes, int64_t left, int64_t rows) const {
    float largest = 0;
    float smallest = std::numeric_limits<float>::infinity();
    for (int64_t x = left; x < std::min(left + kWinogradStep, output_[2]); ++x) {
      const auto ofThreePixels = [&](int64_t y) {
        const float* pixels = magnitudes + y * width_ + x;
        return std::max({pixels[0], pixels[1], pixels[2]});
      };
      for (int64_t y = 0; y < rows; ++y) {
        const float window = std::max({ofThreePixels(y), ofThreePixels(y + 1), ofThreePixels(y + 2)});
        largest = std::max(largest, window);
        smallest = std::min(smallest, window);
      }
    }
    return largest > kMaxUnevenness * smallest;
  }

  Shape input_;
  Shape output_;
  Shape padBefore_;
  int64_t tilesDown_;
  int64_t tilesAcross_;
  int64_t width_;  // Of the padded input, in whole tiles.
  DirectPixels direct_;
};

}  // namespace

Kernel prepareWinogradGuard(const program::Convolution& convolution, const TensorType& input, const TensorType& result,
                            DirectPixels direct) {
  const WinogradGuard guard(convolution, input, result, std::move(direct));
  const auto run = [guard](const Buffers& buffers) {
    base::parallelFor(guard.tileRows(),
                      [&](int64_t index, int worker) { guard.checkTileRow(buffers, index, buffers.scratch(worker)); });
  };
  return {run, guard.scratchFloats() * kFloatBytes};
}

}  // namespace poprt::kernels
