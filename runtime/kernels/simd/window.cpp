// Depthwise convolution and pooling, with the channels in the lanes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/simd/window.cpp"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::kernels::simd::HWY_NAMESPACE {
namespace {

/// Several pixels at once share each tap's weights, and their sums do not wait for each other.
template <WindowOperation kOperation, int kPixels>
void computePixels(const WindowRun& shared, int64_t firstPixel) {
  const WindowRun run = shared;  // A copy, since each store might otherwise have changed it.
  forEachVector(run.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Vector values[kPixels];
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      values[pixel] = splat(kOperation == WindowOperation::kMax ? -std::numeric_limits<float>::infinity() : 0);
    }
    for (const WindowTap& tap : run.taps) {
      const float* input = run.input + tap.input + firstPixel * run.inputStep + channel;
      HWY_UNROLL(8)
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const Vector x = lanes.load(input + pixel * run.inputStep);
        if constexpr (kOperation == WindowOperation::kFilter) {
          values[pixel] = hn::MulAdd(x, lanes.load(run.weights + tap.weights + channel), values[pixel]);
        } else {
          values[pixel] = kOperation == WindowOperation::kMax ? maximum(values[pixel], x) : hn::Add(values[pixel], x);
        }
      }
    }
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if constexpr (kOperation == WindowOperation::kMean) {
        values[pixel] = hn::Div(values[pixel], splat(static_cast<float>(run.taps.size())));
      }
      const int64_t offset = (firstPixel + pixel) * run.channels + channel;
      lanes.store(finish(values[pixel], run.epilogue, channel, offset, lanes), run.result + offset);
    }
  });
}

template <WindowOperation kOperation>
void computeRun(const WindowRun& run) {
  int64_t pixel = 0;
  for (; pixel + 6 <= run.pixels; pixel += 6) computePixels<kOperation, 6>(run, pixel);
  for (; pixel + 2 <= run.pixels; pixel += 2) computePixels<kOperation, 2>(run, pixel);
  if (pixel < run.pixels) computePixels<kOperation, 1>(run, pixel);
}

void slideWindow(const WindowRun& run) {
  switch (run.operation) {
    case WindowOperation::kFilter: return computeRun<WindowOperation::kFilter>(run);
    case WindowOperation::kMax: return computeRun<WindowOperation::kMax>(run);
    case WindowOperation::kMean: return computeRun<WindowOperation::kMean>(run);
  }
}

}  // namespace
}  // namespace poprt::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::kernels::simd {

HWY_EXPORT(slideWindow);

void slideWindow(const WindowRun& run) { HWY_DYNAMIC_DISPATCH(slideWindow)(run); }

}  // namespace poprt::kernels::simd
#endif
