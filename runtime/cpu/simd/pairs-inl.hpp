// The product of bytes that have been widened to int16. Each lane sums two neighbouring products at a time.
#if defined(POPRT_SIMD_PAIRS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef POPRT_SIMD_PAIRS_INL
#undef POPRT_SIMD_PAIRS_INL
#else
#define POPRT_SIMD_PAIRS_INL
#endif

#include <cstring>

#include "runtime/base/integers.hpp"
#include "runtime/cpu/simd/quantized.hpp"
#include "runtime/cpu/simd/vectors-inl.hpp"
#include "runtime/program/primitives.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {

using Sums = hn::RebindToSigned<Floats>;
using SumVector = hn::Vec<Sums>;
using Shorts = hn::Repartition<int16_t, Floats>;
using ShortVector = hn::Vec<Shorts>;

constexpr int64_t kPanelVectors = program::kPanelWidth / kLanes;
constexpr int64_t kPanelQuadBytes = program::kPanelWidth * program::kQuad;

/// A widened panel is [depth / 2, 16, 2].
constexpr int64_t kPanelPairShorts = 2 * program::kPanelWidth;

/// A vector of shorts from as many bytes, whose top bits are flipped by `flip`.
HWY_INLINE ShortVector widenedBytes(const uint8_t* bytes, uint8_t flip) {
  const hn::Rebind<uint8_t, Shorts> narrow;
  return hn::PromoteTo(Shorts(), hn::Xor(hn::LoadU(narrow, bytes), hn::Set(narrow, flip)));
}

/// The first or the second pair of each column's quad.
HWY_INLINE ShortVector pairsOf(const int8_t* quads, int pair) {
#if HWY_TARGET == HWY_SSE2  // It cannot shuffle bytes.
  std::array<int16_t, 2 * kLanes> pairs{};
  for (int index = 0; index < 2 * kLanes; ++index)
    pairs[index] = quads[index / 2 * 4 + 2 * pair + index % 2];  // NOLINT(bugprone-signed-char-misuse)
  return hn::LoadU(Shorts(), pairs.data());
#else
  const hn::Repartition<int8_t, Floats> bytes;
  const auto doubled = hn::Dup128VecFromValues(bytes, 0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13);
  const auto picked = hn::TableLookupBytes(hn::LoadU(bytes, quads), hn::Add(doubled, hn::Set(bytes, 2 * pair)));
  return hn::ShiftRight<8>(hn::BitCast(Shorts(), picked));
#endif
}

/// sums [rows, 16] (+)= left [rows, depth] x a widened panel
struct PairProduct {
  const int16_t* left;
  int64_t leftStride;
  const int16_t* panel;
  int64_t depth;
  int32_t* sums;
  int64_t sumStride;
  bool accumulate;
  const int8_t* ahead;  // Memory to fetch into L2 meanwhile,
  int64_t aheadStep;    // and how far to move along it for each quad of a tile.
};

/// The sums, the weights, an element and a product fill the 16 registers of AVX2.
constexpr int kPairRows = 12 / kPanelVectors;

template <int kRows>
HWY_NOINLINE void multiplyPairTile(const PairProduct& product, int64_t row, const int8_t* ahead) {
  int32_t* const out = product.sums + row * product.sumStride;
  const int16_t* left[kRows];
  SumVector sums[kRows][kPanelVectors];
  HWY_UNROLL(12)
  for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + (row + r) * product.leftStride;
    HWY_UNROLL(4)
    for (int v = 0; v < kPanelVectors; ++v)
      sums[r][v] = product.accumulate ? hn::LoadU(Sums(), out + r * product.sumStride + v * kLanes) : hn::Zero(Sums());
  }
  const int16_t* weights = product.panel;
  const int64_t aheadStep = product.aheadStep;
  for (int64_t k = 0, depth = product.depth; k < depth; k += program::kQuad, ahead += aheadStep) {
    __builtin_prefetch(ahead, 0, 2);
    HWY_UNROLL(2)
    for (int pair = 0; pair < program::kQuad; pair += 2, weights += kPanelPairShorts) {
      ShortVector column[kPanelVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v) column[v] = hn::LoadU(Shorts(), weights + 2 * v * kLanes);
      HWY_UNROLL(12)
      for (int r = 0; r < kRows; ++r) {
        float bits = 0;  // Broadcasting a float takes only a load.
        std::memcpy(&bits, left[r] + k + pair, sizeof(bits));
        const ShortVector elements = hn::BitCast(Shorts(), splat(bits));
        HWY_UNROLL(4)
        for (int v = 0; v < kPanelVectors; ++v) {
          sums[r][v] = hn::Add(sums[r][v], hn::WidenMulPairwiseAdd(Sums(), elements, column[v]));
          asm volatile(""
                       : "+v"(sums[r][v].raw));  // GCC would otherwise put off the additions, and spill the products.
        }
      }
    }
  }
  HWY_UNROLL(12)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kPanelVectors; ++v) hn::StoreU(sums[r][v], Sums(), out + r * product.sumStride + v * kLanes);
  }
}

template <int... kIndex>
constexpr auto allPairTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiplyPairTile<kIndex + 1>...};
}

/// The depth is a multiple of four.
inline void multiplyPairs(const PairProduct& product, int64_t rows) {
  static constexpr auto kTiles = allPairTiles(std::make_integer_sequence<int, kPairRows>());
  const int8_t* ahead = product.ahead;
  for (int64_t row = 0; row < rows; ahead += product.aheadStep * (product.depth / program::kQuad)) {
    // A short last tile would wait for its loads, so the last two share their rows.
    const int64_t left = rows - row;
    const int64_t height = left <= kPairRows ? left : std::min<int64_t>(kPairRows, (left + 1) / 2);
    kTiles[height - 1](product, row, ahead);
    row += height;
  }
}

}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
