// The product of bytes that have been widened to int16. Each lane sums two neighbouring products at a time.
#if defined(POPRT_SIMD_PAIRS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef POPRT_SIMD_PAIRS_INL
#undef POPRT_SIMD_PAIRS_INL
#else
#define POPRT_SIMD_PAIRS_INL
#endif

#include <algorithm>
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

/// The sums, the weights, an element and two products fit the 16 registers of AVX2.
constexpr int kPairRows = 10 / kPanelVectors;

/// Tiles are of nearly equal height, because a short last one would wait for its loads. This calls
/// `multiply.operator()<height>(rows)` for those of each height.
template <int kMostRows, typename Multiply>
HWY_INLINE void forEachTileHeight(int64_t rows, const Multiply& multiply) {
  if constexpr (kMostRows > 1) {
    const int64_t tiles = ceilDiv(rows, kMostRows);
    const int64_t tall = std::max<int64_t>(rows - tiles * (kMostRows - 1), 0) * kMostRows;
    if (tall > 0) multiply.template operator()<kMostRows>(tall);
    if (tall < rows) forEachTileHeight<kMostRows - 1>(rows - tall, multiply);
  } else {
    multiply.template operator()<1>(rows);
  }
}

/// The four bytes at an address, in each lane. Broadcasting a float takes only a load.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> broadcastWord(Tag tag, const void* address) {
  float bits = 0;
  std::memcpy(&bits, address, sizeof(bits));
  return hn::BitCast(tag, splat(bits));
}

/// The sums of some rows of a panel, in registers.
template <int kRows>
struct PanelSums {
  HWY_INLINE PanelSums(const int32_t* from, int64_t stride) {
    HWY_UNROLL(12)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v)
        sums[r][v] = from != nullptr ? hn::LoadU(Sums(), from + r * stride + v * kLanes) : hn::Zero(Sums());
    }
  }

  HWY_INLINE void add(int row, const SumVector (&products)[kPanelVectors]) {
    HWY_UNROLL(4)
    for (int v = 0; v < kPanelVectors; ++v) {
      sums[row][v] = hn::Add(sums[row][v], products[v]);
      asm volatile("" : "+v"(sums[row][v].raw));  // GCC would otherwise put off the additions, and spill the products.
    }
  }

  HWY_INLINE void store(int32_t* to, int64_t stride) const {
    HWY_UNROLL(12)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v) hn::StoreU(sums[r][v], Sums(), to + r * stride + v * kLanes);
    }
  }

  SumVector sums[kRows][kPanelVectors];
};

/// Moves the product on past these rows.
template <int kRows>
HWY_NOINLINE void multiplyPairTiles(PairProduct& shared, int64_t rows) {
  PairProduct product = shared;
  for (; rows > 0;
       rows -= kRows, product.left += kRows * product.leftStride, product.sums += kRows * product.sumStride) {
    PanelSums<kRows> tile(product.accumulate ? product.sums : nullptr, product.sumStride);
    const int16_t* weights = product.panel;
    for (const int16_t *left = product.left, *end = left + product.depth; left < end;
         left += program::kQuad, product.ahead += product.aheadStep) {
      __builtin_prefetch(product.ahead, 0, 2);
      HWY_UNROLL(2)
      for (int pair = 0; pair < program::kQuad; pair += 2, weights += kPanelPairShorts) {
        ShortVector column[kPanelVectors];
        HWY_UNROLL(4)
        for (int v = 0; v < kPanelVectors; ++v) column[v] = hn::LoadU(Shorts(), weights + kLanes * 2 * v);
        HWY_UNROLL(12)
        for (int r = 0; r < kRows; ++r) {
          const ShortVector elements = broadcastWord(Shorts(), left + r * product.leftStride + pair);
          SumVector products[kPanelVectors];
          HWY_UNROLL(4)
          for (int v = 0; v < kPanelVectors; ++v) products[v] = hn::WidenMulPairwiseAdd(Sums(), elements, column[v]);
          tile.add(r, products);
        }
      }
    }
    tile.store(product.sums, product.sumStride);
  }
  shared = product;
}

/// The depth is a multiple of four.
inline void multiplyPairs(PairProduct product, int64_t rows) {
  forEachTileHeight<kPairRows>(rows,
                               [&]<int kRows>(int64_t count) HWY_ATTR { multiplyPairTiles<kRows>(product, count); });
}

}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
