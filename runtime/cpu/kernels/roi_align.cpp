#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

/// Past this, float32 cannot tell neighbouring pixels apart.
constexpr float kLargestCoordinate = 0x1p24F;

/// Where a box's samples lie along one axis of the image.
class BoxAxis {
 public:
  BoxAxis(const program::RoiAlign& align, float start, float end, int64_t bins, int64_t pixels)
      : start_(start), pixels_(pixels), adaptive_(align.samples == 0) {
    if (const float farthest = std::max(std::abs(start), std::abs(end)); adaptive_ && farthest > kLargestCoordinate)
      fail("a box reaches {} pixels from the image, and adaptive sampling only 2^24", farthest);
    binSize_ = (align.widensThin ? std::max(end - start, 1.0F) : end - start) / static_cast<float>(bins);
    samples_ = adaptive_ ? std::max<int64_t>(0, static_cast<int64_t>(std::ceil(binSize_))) : align.samples;
  }

  int64_t samples() const { return samples_; }

  /// Calls `visit(pixel, weight)` for the two pixels around each of a bin's samples. A sample within one pixel of the
  /// image takes its edge, and one further out is zero. Returns whether there is none of those.
  bool forEachTap(int64_t bin, const auto& visit) const {
    const float binStart = start_ + static_cast<float>(bin) * binSize_;
    const auto count = static_cast<float>(samples_);
    const auto size = static_cast<float>(pixels_);
    program::Range range{0, samples_};
    if (adaptive_ && samples_ > 1) {  // A vast box must cost no more than the image. The margin is for rounding.
      const auto sampleAt = [&](float x) { return static_cast<int64_t>((x - binStart) * count / binSize_); };
      range = {std::max<int64_t>(0, sampleAt(-8)), std::min(samples_, sampleAt(size + 8))};
    }
    int64_t visited = 0;
    for (int64_t sample = range.begin; sample < range.end; ++sample) {
      const float x = binStart + (static_cast<float>(sample) + 0.5F) * binSize_ / count;
      if (std::isnan(x) || x < -1 || x > size) continue;
      const float inside = std::clamp(x, 0.0F, size - 1);
      const int64_t low = std::min(static_cast<int64_t>(inside), pixels_ - 1);
      const float fraction = inside - static_cast<float>(low);
      visit(low, 1 - fraction);
      visit(std::min(low + 1, pixels_ - 1), fraction);
      ++visited;
    }
    return visited > 0 && visited == samples_;
  }

 private:
  float start_;
  float binSize_;
  int64_t samples_;
  int64_t pixels_;
  bool adaptive_;
};

}  // namespace

Kernel prepare(const program::RoiAlign& align, OperandTypes operands, const TensorType& result) {
  const int64_t rows = operands[0].dim(0);
  const int64_t width = operands[0].dim(1);
  const int64_t channels = operands[0].dim(2);
  const int64_t height = align.height.number();
  const int64_t images = (align.before + rows + align.after) / height;

  const auto computeRowOfBins = [=](const Buffers& buffers, int64_t box, int64_t binRow) {
    const int64_t image = buffers.operand<int64_t>(2)[box];
    if (image < 0 || image >= images) fail("a box is in image {}, but there are {}", image, images);
    const float* corners = buffers.operand(1) + 4 * box;
    if (!std::isfinite(corners[2] - corners[0]) || !std::isfinite(corners[3] - corners[1])) {
      const int64_t count = align.bins[1] * channels;
      std::fill_n(buffers.result() + (box * align.bins[0] + binRow) * count, count, NAN);
      return;
    }
    const BoxAxis down(align, corners[1], corners[3], align.bins[0], height);
    const BoxAxis across(align, corners[0], corners[2], align.bins[1], width);
    const float share = 1 / static_cast<float>(std::max<int64_t>(1, down.samples() * across.samples()));
    for (int64_t binColumn = 0; binColumn < align.bins[1]; ++binColumn) {
      float* bin = buffers.result() + ((box * align.bins[0] + binRow) * align.bins[1] + binColumn) * channels;
      std::fill_n(bin, channels, align.largest ? -INFINITY : 0.0F);
      bool areAllInside = across.forEachTap(binColumn, [](int64_t, float) {});
      areAllInside &= down.forEachTap(binRow, [&](int64_t y, float weightDown) {
        const int64_t row = image * height + y - align.before;
        if (row < 0 || row >= rows) return;
        across.forEachTap(binColumn, [&](int64_t x, float weightAcross) {
          const float* pixel = buffers.operand(0) + (row * width + x) * channels;
          if (align.largest) {
            for (int64_t channel = 0; channel < channels; ++channel)
              bin[channel] = std::max(bin[channel], weightDown * weightAcross * pixel[channel]);
            return;
          }
          const float weight = share * weightDown * weightAcross;
          for (int64_t channel = 0; channel < channels; ++channel) bin[channel] += weight * pixel[channel];
        });
      });
      if (align.largest && !areAllInside)
        std::transform(bin, bin + channels, bin, [](float value) { return std::max(value, 0.0F); });
    }
  };
  return {[computeRowOfBins, binRows = align.bins[0], tasks = result.countBefore(2)](const Buffers& buffers) {
    base::parallelFor(tasks, [&](int64_t task, int) { computeRowOfBins(buffers, task / binRows, task % binRows); });
  }};
}

}  // namespace poprt::kernels
