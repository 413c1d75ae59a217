#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/sliding_window.hpp"

namespace poprt::kernels {

Kernel prepare(const program::PoolPositions& pool, OperandTypes operands, const TensorType& result) {
  const SlidingWindow window(pool.window, operands[0], result);
  const int64_t channels = result.dim(-1);

  const auto searchWindow = [window, channels](const Buffers& buffers, int64_t pixel, float* largest) {
    const SlidingWindow::Placement placement = window.placeAt(pixel);
    int32_t* positions = buffers.result<int32_t>() + pixel * channels;
    bool isFirst = true;
    for (int32_t index = 0; index < std::ssize(window.taps()); ++index) {
      const SlidingWindow::Tap& tap = window.taps()[index];
      if (!window.readsInput(placement, tap)) continue;
      const float* values = buffers.operand(0) + (placement.pixel + tap.pixels) * channels;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const bool wins = isFirst || values[channel] > largest[channel] ||
                          (std::isnan(values[channel]) && !std::isnan(largest[channel]));
        largest[channel] = wins ? values[channel] : largest[channel];
        positions[channel] = wins ? index : positions[channel];
      }
      isFirst = false;
    }
    if (isFirst) std::fill_n(positions, channels, 0);  // The whole window lies in the padding.
  };
  const int64_t grain = base::grainFor(channels * std::ssize(window.taps()));
  const auto run = [searchWindow, grain, pixels = result.count() / channels](const Buffers& buffers) {
    base::parallelForRanges(pixels, grain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t pixel = begin; pixel < end; ++pixel) searchWindow(buffers, pixel, buffers.scratch(worker));
    });
  };
  return {run, channels * kFloatBytes};
}

}  // namespace poprt::kernels
