// Winograd's F(2x2, 3x3) on integers, which takes 16 products for 36. Its transforms only add and subtract, once the
// weights' has been doubled along each axis. So an input point is at most 4 * 255, a weight's is at most 9 * 128, and
// the results are exactly four times the sums.
#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/byte_tiles.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using program::kQuad;

/// The weights are transformed this many channels at a time. All their points then take 32 KiB.
constexpr int64_t kByteChunk = 64;

// An odd number of cache lines between the points spreads them over the cache's sets.
constexpr int64_t kWeightStride = kByteChunk * kPanelWidth + 32;
constexpr int64_t sumStrideFor(int64_t tiles) { return (tiles | 1) * kPanelWidth; }

template <typename V>
HWY_INLINE std::array<V, 4> transformInputs(V a, V b, V c, V d) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)};
}

HWY_INLINE std::array<ShortVector, 4> transformWeights(ShortVector a, ShortVector b, ShortVector c) {
  const ShortVector ends = hn::Add(a, c);
  return {hn::Add(a, a), hn::Add(ends, b), hn::Sub(ends, b), hn::Add(c, c)};
}

HWY_INLINE std::array<SumVector, 2> transformSums(SumVector a, SumVector b, SumVector c, SumVector d) {
  return {hn::Add(hn::Add(a, b), c), hn::Sub(hn::Sub(b, c), d)};
}

HWY_FLATTEN void transformByteTile(const ByteImage& image, int64_t top, int64_t left, int16_t* points,
                                   int64_t pointStride) {
  const hn::CappedTag<int16_t, 16> shorts;
  const hn::Rebind<uint8_t, decltype(shorts)> bytes;
  using Points = std::array<hn::Vec<decltype(shorts)>, 4>;
  const uint8_t flip = image.isSigned ? 0x80 : 0;
  std::array<uint8_t, 16> fillers{};
  fillers.fill(image.filler ^ flip);
  std::array<const uint8_t*, kBytePoints> pixels{};  // Null in the padding.
  for (int index = 0; index < kBytePoints; ++index) {
    const int64_t y = top + index / 4;
    const int64_t x = left + index % 4;
    if (y >= 0 && y < image.height && x >= 0 && x < image.width)
      pixels[index] = image.pixels + (y * image.width + x) * image.channels;
  }
  for (int64_t channel = 0, channels = image.channels; channel < channels; channel += hn::Lanes(shorts)) {
    const auto at = [&](int index) HWY_ATTR {
      const uint8_t* const from = pixels[index] != nullptr ? pixels[index] + channel : fillers.data();
      return hn::PromoteTo(shorts, hn::Xor(hn::LoadU(bytes, from), hn::Set(bytes, flip)));
    };
    std::array<Points, 4> rows;
    HWY_UNROLL(4)
    for (int y = 0; y < 4; ++y) rows[y] = transformInputs(at(4 * y), at(4 * y + 1), at(4 * y + 2), at(4 * y + 3));
    HWY_UNROLL(4)
    for (int x = 0; x < 4; ++x) {
      const Points column = transformInputs(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      HWY_UNROLL(4)
      for (int y = 0; y < 4; ++y) hn::StoreU(column[y], shorts, points + (4 * y + x) * pointStride + channel);
    }
  }
}

/// Writes a widened panel for each point.
HWY_FLATTEN void transformPanel(const int8_t* taps, int64_t tapStride, int64_t channels, int16_t* points) {
  for (int64_t k = 0; k < channels; k += kQuad, taps += kPanelQuadBytes, points += 2 * kPanelPairShorts) {
    for (int v = 0; v < kPanelVectors; ++v) {
      HWY_UNROLL(2)
      for (int pair = 0; pair < 2; ++pair) {
        const auto at = [&](int tap) HWY_ATTR { return pairsOf(taps + tap * tapStride + v * kLanes * kQuad, pair); };
        std::array<std::array<ShortVector, 4>, 3> rows;
        HWY_UNROLL(3)
        for (int y = 0; y < 3; ++y) rows[y] = transformWeights(at(3 * y), at(3 * y + 1), at(3 * y + 2));
        HWY_UNROLL(4)
        for (int x = 0; x < 4; ++x) {
          const auto column = transformWeights(rows[0][x], rows[1][x], rows[2][x]);
          HWY_UNROLL(4)
          for (int y = 0; y < 4; ++y)
            hn::StoreU(column[y], Shorts(),
                       points + (4 * y + x) * kWeightStride + pair * kPanelPairShorts + kLanes * 2 * v);
        }
      }
    }
  }
}

HWY_FLATTEN void transformResults(const int32_t* points, int64_t tiles, int32_t* sums) {
  const int64_t stride = sumStrideFor(tiles);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const auto at = [&](int point)
                          HWY_ATTR { return hn::LoadU(Sums(), points + point * stride + tile * kPanelWidth + lane); };
      std::array<std::array<SumVector, 2>, 4> rows;
      HWY_UNROLL(4)
      for (int y = 0; y < 4; ++y) rows[y] = transformSums(at(4 * y), at(4 * y + 1), at(4 * y + 2), at(4 * y + 3));
      HWY_UNROLL(2)
      for (int x = 0; x < 2; ++x) {
        const auto column = transformSums(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
        HWY_UNROLL(2)
        for (int y = 0; y < 2; ++y)
          hn::StoreU(hn::ShiftRight<2>(column[y]), Sums(), sums + ((y * tiles + tile) * 2 + x) * kSumColumns + lane);
      }
    }
  }
}

void multiplyByteTiles(const ByteTiles& work) {
  constexpr int kTaps = 9;
  auto* const weights = reinterpret_cast<int16_t*>(work.scratch);
  auto* const points = reinterpret_cast<int32_t*>(weights + kBytePoints * kWeightStride);
  const int64_t tapStride = work.channels * kPanelWidth;
  const int64_t aheadStep = ceilDiv(kPanelQuadBytes, std::max<int64_t>(1, work.tiles / kPairRows));
  for (int64_t first = 0; first < work.channels; first += kByteChunk) {
    const int64_t count = std::min(kByteChunk, work.channels - first);
    transformPanel(work.panel + first * kPanelWidth, tapStride, count, weights);
    // The next chunk, or else the next panel's first, is nine runs. Each product fetches one.
    const int8_t* const next =
        work.panel + (first + count < work.channels ? (first + count) * kPanelWidth : kTaps * tapStride);
    for (int point = 0; point < kBytePoints; ++point) {
      multiplyPairs({work.points + point * work.pointStride + first, work.channels, weights + point * kWeightStride,
                     count, points + point * sumStrideFor(work.tiles), kPanelWidth, first > 0,
                     next + point % kTaps * tapStride, aheadStep},
                    work.tiles);
    }
  }
  transformResults(points, work.tiles, work.sums);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(transformByteTile);
HWY_EXPORT(multiplyByteTiles);

int64_t ByteTiles::scratchBytes(int64_t tiles) {
  return kBytePoints * (2 * HWY_NAMESPACE::kWeightStride + 4 * HWY_NAMESPACE::sumStrideFor(tiles));
}

void transformByteTile(const ByteImage& image, int64_t top, int64_t left, int16_t* points, int64_t pointStride) {
  HWY_DYNAMIC_DISPATCH(transformByteTile)(image, top, left, points, pointStride);
}

void multiplyByteTiles(const ByteTiles& work) { HWY_DYNAMIC_DISPATCH(multiplyByteTiles)(work); }

}  // namespace poprt::simd
#endif
