// The three transforms of F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity. The channels are in the lanes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"
#include "runtime/program/primitives.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using Six = std::array<Vector, kWinogradSide>;

HWY_INLINE Six inputsAtPoints(const Six& d) {
  const Vector four = splat(4);
  const Vector evenAtOne = hn::NegMulAdd(four, d[2], d[4]);
  const Vector oddAtOne = hn::NegMulAdd(four, d[1], d[3]);
  const Vector evenAtTwo = hn::Sub(d[4], d[2]);
  const Vector oddAtTwo = hn::Sub(d[3], d[1]);
  return {hn::MulAdd(four, hn::Sub(d[0], d[2]), evenAtTwo),
          hn::Add(evenAtOne, oddAtOne),
          hn::Sub(evenAtOne, oddAtOne),
          hn::MulAdd(splat(2), oddAtTwo, evenAtTwo),
          hn::NegMulAdd(splat(2), oddAtTwo, evenAtTwo),
          hn::NegMulAdd(four, oddAtTwo, hn::Sub(d[5], d[3]))};
}

/// The fractions that belong here are applied to the results instead, of which there are fewer.
HWY_INLINE Six weightsAtPoints(Vector g0, Vector g1, Vector g2) {
  const Vector evenAtOne = hn::Add(g0, g2);
  const Vector evenAtTwo = hn::MulAdd(splat(4), g2, g0);
  return {g0,
          hn::Add(evenAtOne, g1),
          hn::Sub(evenAtOne, g1),
          hn::MulAdd(splat(2), g1, evenAtTwo),
          hn::NegMulAdd(splat(2), g1, evenAtTwo),
          g2};
}

HWY_INLINE std::array<Vector, kWinogradStep> resultsOf(const Six& m) {
  const Vector evenAtOne = hn::Mul(hn::Add(m[1], m[2]), splat(-1.0F / 6));
  const Vector oddAtOne = hn::Mul(hn::Sub(m[1], m[2]), splat(-1.0F / 6));
  const Vector evenAtTwo = hn::Add(m[3], m[4]);
  const Vector oddAtTwo = hn::Sub(m[3], m[4]);
  return {hn::MulAdd(m[0], splat(1.0F / 4), hn::MulAdd(evenAtTwo, splat(1.0F / 24), evenAtOne)),
          hn::MulAdd(oddAtTwo, splat(1.0F / 12), oddAtOne), hn::MulAdd(evenAtTwo, splat(1.0F / 6), evenAtOne),
          hn::MulAdd(oddAtTwo, splat(1.0F / 3), hn::Add(oddAtOne, m[5]))};
}

void transformInputs(const WinogradInputs& given) {
  const WinogradInputs tile = given;
  const auto transform = [&](int64_t channel, auto lanes, auto isInside) HWY_ATTR {
    std::array<Six, kWinogradSide> columns;
    HWY_UNROLL(6)
    for (int x = 0; x < kWinogradSide; ++x) {
      Six pixels;
      HWY_UNROLL(6)
      for (int y = 0; y < kWinogradSide; ++y)
        pixels[y] = isInside(y, x)
                        ? lanes.load(tile.image + (tile.origin + y * tile.rowStride + x * tile.pixelStride + channel))
                        : splat(0);
      columns[x] = inputsAtPoints(pixels);
    }
    float* out = tile.points + channel;
    HWY_UNROLL(6)
    for (int y = 0; y < kWinogradSide; ++y) {
      const Six row =
          inputsAtPoints({columns[0][y], columns[1][y], columns[2][y], columns[3][y], columns[4][y], columns[5][y]});
      HWY_UNROLL(6)
      for (int x = 0; x < kWinogradSide; ++x, out += tile.pointStride) Whole().store(row[x], out);
    }
  };
  const auto isInside = [&](int y, int x) {
    return y >= tile.rows.begin && y < tile.rows.end && x >= tile.columns.begin && x < tile.columns.end;
  };
  uint64_t inside = 0;
  for (int point = 0; point < kWinogradPoints; ++point)
    inside |= uint64_t{isInside(point / kWinogradSide, point % kWinogradSide)} << point;
  forEachVector(tile.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    transform(channel, lanes, [inside](int y, int x) { return (inside >> (y * kWinogradSide + x) & 1) != 0; });
  });
}

void transformWeights(const WinogradWeights& given) {
  const WinogradWeights panel = given;
  for (int64_t element = 0; element < panel.channels * kPanelWidth; element += kLanes) {
    HWY_UNROLL(5)
    for (int ahead = 0; ahead < 9; ahead += 2)
      __builtin_prefetch(panel.upcoming + ahead * panel.upcomingStride + element, 0, 2);
    const auto tap = [&](int y, int x)
                         HWY_ATTR { return Whole().load(panel.taps + (3 * y + x) * panel.tapStride + element); };
    const std::array columns = {weightsAtPoints(tap(0, 0), tap(1, 0), tap(2, 0)),
                                weightsAtPoints(tap(0, 1), tap(1, 1), tap(2, 1)),
                                weightsAtPoints(tap(0, 2), tap(1, 2), tap(2, 2))};
    float* out = panel.points + element;
    HWY_UNROLL(6)
    for (int y = 0; y < kWinogradSide; ++y) {
      const Six row = weightsAtPoints(columns[0][y], columns[1][y], columns[2][y]);
      HWY_UNROLL(6)
      for (int x = 0; x < kWinogradSide; ++x, out += panel.pointStride) Whole().store(row[x], out);
    }
  }
}

bool transformResults(const WinogradResults& given) {
  const WinogradResults tile = given;
  Vector zeroIfFinite = splat(0);
  forEachVector(tile.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    std::array<std::array<Vector, kWinogradStep>, kWinogradSide> rows;
    const float* in = tile.points + channel;
    HWY_UNROLL(6)
    for (int y = 0; y < kWinogradSide; ++y) {
      Six sums;
      HWY_UNROLL(6)
      for (int x = 0; x < kWinogradSide; ++x, in += tile.pointStride) sums[x] = lanes.load(in);
      rows[y] = resultsOf(sums);
    }
    for (int x = 0; x < tile.columns; ++x) {
      const auto column = resultsOf({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
      HWY_UNROLL(4)
      for (int y = 0; y < kWinogradStep; ++y) {
        const int64_t offset = y * tile.rowStride + x * tile.pixelStride + channel;
        if (y < tile.rows) lanes.store(finish(column[y], tile.epilogue, channel, offset, lanes), tile.result + offset);
      }
      const Vector total = hn::Add(hn::Add(column[0], column[1]), hn::Add(column[2], column[3]));
      zeroIfFinite = hn::MulAdd(total, splat(0), zeroIfFinite);
    }
  });
  return hn::AllFalse(Floats(), hn::IsNaN(zeroIfFinite));
}

void largestMagnitudes(const float* pixels, int64_t count, int64_t channels, float* magnitudes) {
  for (int64_t pixel = 0; pixel < count; ++pixel, pixels += channels) {
    Vector largest = splat(0);
    forEachVector(channels, [&](int64_t channel, auto lanes)
                                HWY_ATTR { largest = hn::Max(largest, hn::Abs(lanes.load(pixels + channel))); });
    magnitudes[pixel] = hn::ReduceMax(Floats(), largest);
  }
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(transformInputs);
HWY_EXPORT(transformWeights);
HWY_EXPORT(transformResults);
HWY_EXPORT(largestMagnitudes);

void transformInputs(const WinogradInputs& tile) { HWY_DYNAMIC_DISPATCH(transformInputs)(tile); }
void transformWeights(const WinogradWeights& panel) { HWY_DYNAMIC_DISPATCH(transformWeights)(panel); }
bool transformResults(const WinogradResults& tile) { return HWY_DYNAMIC_DISPATCH(transformResults)(tile); }
void largestMagnitudes(const float* pixels, int64_t count, int64_t channels, float* magnitudes) {
  HWY_DYNAMIC_DISPATCH(largestMagnitudes)(pixels, count, channels, magnitudes);
}

}  // namespace poprt::simd
#endif
