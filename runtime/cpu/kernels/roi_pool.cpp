#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

/// In float32, so that the edges fall where they do in other runtimes. Neighbouring bins may share a pixel.
program::Range pixelsOfBin(int64_t first, int64_t last, int64_t bin, int64_t bins, int64_t pixels) {
  const float size = static_cast<float>(std::max<int64_t>(last - first + 1, 1)) / static_cast<float>(bins);
  const auto inImage = [&](float offset) { return std::clamp<int64_t>(first + std::llround(offset), 0, pixels); };
  return {inImage(std::floor(static_cast<float>(bin) * size)), inImage(std::ceil(static_cast<float>(bin + 1) * size))};
}

}  // namespace

Kernel prepare(const program::RoiPool& pool, OperandTypes operands, const TensorType& result) {
  const auto computeBin = [bins = pool.bins, in = operands[0].shape.numbers()](const Buffers& buffers, int64_t bin) {
    const int32_t* box = buffers.operand<int32_t>(1) + bin / (bins[0] * bins[1]) * 5;
    if (box[0] < 0 || box[0] >= in[0]) fail("a box is in image {}, but there are {}", box[0], in[0]);
    const program::Range rows = pixelsOfBin(box[2], box[4], bin / bins[1] % bins[0], bins[0], in[1]);
    const program::Range columns = pixelsOfBin(box[1], box[3], bin % bins[1], bins[1], in[2]);
    float* largest = buffers.result() + bin * in[3];
    std::fill_n(largest, in[3], rows.size() > 0 && columns.size() > 0 ? -INFINITY : 0.0F);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const float* pixel = buffers.operand(0) + ((box[0] * in[1] + y) * in[2] + x) * in[3];
        std::transform(largest, largest + in[3], pixel, largest, [](float a, float b) { return std::max(a, b); });
      }
    }
  };
  return {[computeBin, bins = result.countBefore(3)](const Buffers& buffers) {
    base::parallelFor(bins, [&](int64_t bin, int) { computeBin(buffers, bin); });
  }};
}

}  // namespace poprt::kernels
