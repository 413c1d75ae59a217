// Depthwise convolution and pooling, with the channels in the lanes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/window.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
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

/// A filter whose taps lie in rows of `kWidth`, each one pixel's step from the last. A row's weights stay in registers,
/// so each input is loaded once for it.
template <int kWidth, int kPixels>
HWY_FLATTEN void filterPixels(const WindowRun& shared, int64_t firstPixel) {
  const WindowRun run = shared;
  forEachVector(run.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Vector sums[kPixels] = {};
    for (std::size_t first = 0; first < run.taps.size(); first += kWidth) {
      Vector weights[kWidth];
      HWY_UNROLL(8)
      for (int tap = 0; tap < kWidth; ++tap)
        weights[tap] = lanes.load(run.weights + run.taps[first].weights + tap * run.channels + channel);
      const float* input = run.input + run.taps[first].input + firstPixel * run.inputStep + channel;
      HWY_UNROLL(16)
      for (int x = 0; x < kPixels + kWidth - 1; ++x, input += run.inputStep) {
        const Vector value = lanes.load(input);
        HWY_UNROLL(8)
        for (int tap = 0; tap < kWidth; ++tap) {
          if (x - tap >= 0 && x - tap < kPixels) sums[x - tap] = hn::MulAdd(value, weights[tap], sums[x - tap]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const int64_t offset = (firstPixel + pixel) * run.channels + channel;
      lanes.store(finish(sums[pixel], run.epilogue, channel, offset, lanes), run.result + offset);
    }
  });
}

template <WindowOperation kOperation>
void computeRun(const WindowRun& run) {
  int64_t pixel = 0;
  if (kOperation == WindowOperation::kFilter && (run.adjacentTaps == 5 || run.adjacentTaps == 7)) {
    for (; pixel + 8 <= run.pixels; pixel += 8)
      (run.adjacentTaps == 5 ? filterPixels<5, 8> : filterPixels<7, 8>)(run, pixel);
  }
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

/// The nine weights and two partial sums stay in registers along the row, so each input is loaded once.
template <int kStride>
HWY_FLATTEN void filterRowBy(const DepthwiseRow& shared) {
  const DepthwiseRow row = shared;
  static constexpr std::array<float, kLanes> kZeros{};
  using Column = std::array<Vector, 3>;
  forEachVector(row.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    std::array<Column, 3> weights;
    std::array<const float*, 3> lines{};
    std::array<int64_t, 3> steps{};
    HWY_UNROLL(3)
    for (int y = 0; y < 3; ++y) {
      HWY_UNROLL(3)
      for (int x = 0; x < 3; ++x) weights[x][y] = lanes.load(row.weights + (3 * y + x) * row.channels + channel);
      lines[y] = row.rows[y] != nullptr ? row.rows[y] + channel : kZeros.data();
      steps[y] = row.rows[y] != nullptr ? row.channels : 0;
    }
    const auto columnAt = [&](int64_t x) HWY_ATTR -> Column {
      if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(row.inputWidth)) return {splat(0), splat(0), splat(0)};
      return {lanes.load(lines[0] + x * steps[0]), lanes.load(lines[1] + x * steps[1]),
              lanes.load(lines[2] + x * steps[2])};
    };
    const auto add = [](const Column& a, const Column& b, Vector sum) HWY_ATTR {
      return hn::MulAdd(a[2], b[2], hn::MulAdd(a[1], b[1], hn::MulAdd(a[0], b[0], sum)));
    };

    Epilogue epilogue = row.epilogue;
    const Vector bias =
        epilogue.bias != nullptr ? lanes.load(std::exchange(epilogue.bias, nullptr) + channel) : splat(0);
    // What the columns so far give to this pixel, and to the next.
    Vector sum = add(columnAt(-row.padBefore), weights[0], bias);
    Vector next = bias;
    if constexpr (kStride == 1) {
      sum = add(columnAt(1 - row.padBefore), weights[1], sum);
      next = add(columnAt(1 - row.padBefore), weights[0], bias);
    }
    for (int64_t pixel = 0, offset = channel; pixel < row.width; ++pixel, offset += row.channels) {
      const int64_t last = pixel * kStride + 2 - row.padBefore;
      if constexpr (kStride == 2) sum = add(columnAt(last - 1), weights[1], sum);
      const Column column = columnAt(last);
      lanes.store(finish(add(column, weights[2], sum), epilogue, channel, offset, lanes), row.result + offset);
      sum = kStride == 1 ? add(column, weights[1], next) : add(column, weights[0], bias);
      next = add(column, weights[0], bias);
    }
  });
}

void filterRow(const DepthwiseRow& row) { row.stride == 1 ? filterRowBy<1>(row) : filterRowBy<2>(row); }

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(slideWindow);
HWY_EXPORT(filterRow);

void filterRow(const DepthwiseRow& row) { HWY_DYNAMIC_DISPATCH(filterRow)(row); }

void slideWindow(const WindowRun& run) { HWY_DYNAMIC_DISPATCH(slideWindow)(run); }

}  // namespace poprt::simd
#endif
