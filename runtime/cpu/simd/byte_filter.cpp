// Depthwise convolution of bytes. Nine products are exact in float32, whose multiply-add is the fastest there is for
// one product in each lane.
#include <array>

#include "runtime/cpu/simd/quantized.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/byte_filter.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

/// As in window.cpp, the weights and two partial sums stay in registers along the row, so each input is loaded once.
template <typename Byte, int kStride>
HWY_FLATTEN void filterBytesBy(const ByteFilter& shared) {
  const ByteFilter filter = shared;
  const ByteImage& image = filter.image;
  constexpr int kExcess = std::is_signed_v<Byte> ? 128 : 0;  // By how much a byte counts for more than it is.
  std::array<Byte, kLanes> fillers{};
  fillers.fill(static_cast<Byte>(image.filler - kExcess));
  using Column = std::array<Vector, 3>;
  const auto add = [](const Column& a, const Column& b, Vector sum)
                       HWY_ATTR { return hn::MulAdd(a[2], b[2], hn::MulAdd(a[1], b[1], hn::MulAdd(a[0], b[0], sum))); };

  forEachVector(image.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    std::array<Column, 3> weights;
    std::array<const Byte*, 3> lines{};
    std::array<int64_t, 3> steps{};
    Vector start = splat(0);
    HWY_UNROLL(3)
    for (int y = 0; y < 3; ++y) {
      HWY_UNROLL(3)
      for (int x = 0; x < 3; ++x) {
        weights[x][y] = loadAsFloats(filter.weights + (3 * y + x) * image.channels + channel, lanes);
        if constexpr (kExcess != 0) start = hn::MulAdd(weights[x][y], splat(kExcess), start);
      }
      const int64_t row = filter.top + y;
      const bool isInside = row >= 0 && row < image.height;
      lines[y] = isInside ? reinterpret_cast<const Byte*>(image.pixels) + row * image.width * image.channels + channel
                          : fillers.data();
      steps[y] = isInside ? image.channels : 0;
    }
    const auto columnAt = [&](int64_t x) HWY_ATTR -> Column {
      if (HWY_UNLIKELY(static_cast<uint64_t>(x) >= static_cast<uint64_t>(image.width))) {
        const Vector filler = loadAsFloats(fillers.data(), Whole());
        return {filler, filler, filler};
      }
      return {loadAsFloats(lines[0] + x * steps[0], lanes), loadAsFloats(lines[1] + x * steps[1], lanes),
              loadAsFloats(lines[2] + x * steps[2], lanes)};
    };

    // What the columns so far give to this pixel, and to the next.
    Vector sum = add(columnAt(filter.left), weights[0], start);
    Vector next = start;
    if constexpr (kStride == 1) {
      sum = add(columnAt(filter.left + 1), weights[1], sum);
      next = add(columnAt(filter.left + 1), weights[0], start);
    }
    const hn::RebindToSigned<Floats> integers;
    for (int64_t pixel = 0; pixel < filter.width; ++pixel) {
      const int64_t last = filter.left + pixel * kStride + 2;
      if constexpr (kStride == 2) sum = add(columnAt(last - 1), weights[1], sum);
      const Column column = columnAt(last);
      hn::StoreU(hn::ConvertInRangeTo(integers, add(column, weights[2], sum)), integers,
                 filter.sums + pixel * filter.sumStride + channel);
      sum = kStride == 1 ? add(column, weights[1], next) : add(column, weights[0], start);
      next = add(column, weights[0], start);
    }
  });
}

void filterBytes(const ByteFilter& filter) {
  if (filter.image.isSigned)
    return filter.stride == 1 ? filterBytesBy<int8_t, 1>(filter) : filterBytesBy<int8_t, 2>(filter);
  filter.stride == 1 ? filterBytesBy<uint8_t, 1>(filter) : filterBytesBy<uint8_t, 2>(filter);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(filterBytes);

void filterBytes(const ByteFilter& filter) { HWY_DYNAMIC_DISPATCH(filterBytes)(filter); }

}  // namespace poprt::simd
#endif
