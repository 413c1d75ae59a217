// The uint8 x int8 product.
#include <algorithm>
#include <array>
#include <cstring>

// Here VNNI earns a target of its own.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL))

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/bytes.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using program::kQuad;

constexpr uint8_t kSignBit = 0x80;

// SSE2 takes the loops of VNNI, so that any machine can test them.
#if HWY_TARGET <= HWY_AVX3_DL || HWY_TARGET == HWY_SSE2

bool multipliesPairs() { return false; }

using UnsignedBytes = hn::Repartition<uint8_t, Sums>;
using SignedBytes = hn::Repartition<int8_t, Sums>;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;

HWY_INLINE SumVector addProducts(hn::Vec<UnsignedBytes> left, hn::Vec<SignedBytes> right, SumVector sums) {
#if HWY_TARGET <= HWY_AVX3_DL
  // Around the intrinsic, GCC copies each sum to another register and back, and spills.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
  return sums;
#else
  return hn::SumOfMulQuadAccumulate(Sums(), left, right, sums);
#endif
}

struct Tile {
  const uint8_t* left;
  const int8_t* panels;
  int64_t depth;
  int64_t column;
  int32_t* sums;
  const int8_t* ahead;  // As in panels.cpp.
  int64_t aheadStep;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(const Tile& shared) {
  const Tile tile = shared;
  const int8_t* weights[kVectors];
  SumVector sums[kVectors][kRows];
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    const int64_t first = tile.column + v * kLanes;
    weights[v] = tile.panels + first / kPanelWidth * kPanelWidth * tile.depth + first % kPanelWidth * kQuad;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) sums[v][r] = hn::Zero(Sums());
  }
  const int8_t* ahead = tile.ahead;
  for (int64_t k = 0; k < tile.depth; k += kQuad, ahead += tile.aheadStep) {
    __builtin_prefetch(ahead, 0, 2);
    hn::Vec<SignedBytes> column[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) column[v] = hn::LoadU(SignedBytes(), weights[v] + k * kPanelWidth);
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      int32_t quad = 0;
      std::memcpy(&quad, tile.left + r * tile.depth + k, sizeof(quad));
      const auto elements = hn::BitCast(UnsignedBytes(), hn::Set(Sums(), quad));
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) sums[v][r] = addProducts(elements, column[v], sums[v][r]);
    }
  }
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) hn::StoreU(sums[v][r], Sums(), tile.sums + r * kSumColumns + v * kLanes);
  }
}

template <int... kIndex>
constexpr auto allTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      multiplyTile<2 * (kIndex / kTileVectors) + (kIndex < kTileVectors ? 1 : 0), kIndex % kTileVectors + 1>...};
}

/// As unsigned rows of whole quads. What follows a row meets zeros, so it may be anything.
const uint8_t* stageLeft(const ByteProduct& product, int64_t depth, std::byte* buffer) {
  if (!product.leftIsSigned && depth == product.depth) return product.left;
  auto* const staged = reinterpret_cast<uint8_t*>(buffer);
  const uint8_t flip = product.leftIsSigned ? kSignBit : 0;
  for (int64_t row = 0; row < product.rows.size(); ++row) {
    const uint8_t* const from = product.left + row * product.depth;
    std::transform(from, from + product.depth, staged + row * depth, [flip](uint8_t byte) { return byte ^ flip; });
  }
  return staged;
}

void multiplyBytes(const ByteProduct& product, const SumsFinish& finish) {
  // Of 1, 2, 4 and 6 rows.
  static constexpr auto kTiles = allTiles(std::make_integer_sequence<int, (kTileRows / 2 + 1) * kTileVectors>());
  constexpr int64_t kTileColumns = kTileVectors * kLanes;
  constexpr int64_t kFinishedRows = 4 * kTileRows;  // Their sums stay in the L1 cache.
  const int64_t rows = product.rows.size();
  const int64_t depth = roundUp(product.depth, kQuad);
  auto* const sums = reinterpret_cast<int32_t*>(product.scratch);
  const uint8_t* const left = stageLeft(product, depth, product.scratch + rows * kSumColumns * sizeof(int32_t));
  const int64_t aheadStep = ceilDiv(kTileColumns * kQuad, std::max<int64_t>(kTileVectors, rows / kTileRows));
  for (int64_t column = product.columns.begin; column < product.columns.end; column += kTileColumns) {
    const int64_t end = std::min(column + kTileColumns, product.columns.end);
    Tile tile{left, product.panels, depth, column, sums, product.panels + (column + kTileColumns) * depth, aheadStep};
    for (int64_t first = 0; first < rows; first += kFinishedRows) {
      const int64_t count = std::min(kFinishedRows, rows - first);
      for (int64_t row = 0, height = 0; row < count; row += height, tile.ahead += aheadStep * depth / kQuad) {
        const int64_t halfHeight = std::min<int64_t>(kTileRows, count - row) / 2;
        height = std::max<int64_t>(1, 2 * halfHeight);
        tile.left = left + (first + row) * depth;
        tile.sums = sums + row * kSumColumns;
        kTiles[halfHeight * kTileVectors + ceilDiv(end - column, kLanes) - 1](tile);
      }
      simd::finishSums(
          {sums, kSumColumns, {product.rows.begin + first, product.rows.begin + first + count}, {column, end}}, finish);
    }
  }
}

#else

bool multipliesPairs() { return true; }

/// What follows a row meets zeros, so it may be anything.
void widenLeft(const ByteProduct& product, int16_t* wide, int64_t stride) {
  constexpr int64_t kShortLanes = 2 * kLanes;
  const uint8_t flip = product.leftIsSigned ? kSignBit : 0;
  const int64_t depth = product.depth;
  const uint8_t* from = product.left;
  for (const uint8_t* const end = from + product.rows.size() * depth; from < end; from += depth, wide += stride) {
    int64_t k = 0;
    for (; k < depth && from + k + kShortLanes <= end; k += kShortLanes)
      hn::StoreU(widenedBytes(from + k, flip), Shorts(), wide + k);
    for (; k < depth; ++k) wide[k] = static_cast<int16_t>(from[k] ^ flip);
  }
}

void widenPanel(const int8_t* panel, int64_t depth, int16_t* wide) {
  for (int64_t k = 0; k < depth; k += kQuad, panel += kPanelQuadBytes, wide += 2 * kPanelPairShorts) {
    HWY_UNROLL(4)
    for (int v = 0; v < kPanelVectors; ++v) {
      const ShortVector first = pairsOf(panel + v * kLanes * kQuad, 0);
      const ShortVector second = pairsOf(panel + v * kLanes * kQuad, 1);
      hn::StoreU(first, Shorts(), wide + 2 * v * kLanes);
      hn::StoreU(second, Shorts(), wide + kPanelPairShorts + 2 * v * kLanes);
    }
  }
}

void multiplyBytes(const ByteProduct& product, const SumsFinish& finish) {
  // A slice of a widened panel takes 16 KiB, and so stays in the L1 cache beside the rows that stream past it.
  constexpr int64_t kSliceDepth = 512;
  const int64_t rows = product.rows.size();
  const int64_t depth = roundUp(product.depth, kQuad);
  const int64_t stride =
      (roundUp(depth, 32) / 32 | 1) * 32;  // An odd number of lines spreads rows over the cache's sets.
  auto* const sums = reinterpret_cast<int32_t*>(product.scratch);
  auto* const panel = reinterpret_cast<int16_t*>(sums + rows * kSumColumns);
  int16_t* const left = panel + kSliceDepth * kPanelWidth;
  widenLeft(product, left, stride);
  const int64_t aheadStep = ceilDiv(kPanelQuadBytes, std::max<int64_t>(1, rows / kPairRows));
  for (int64_t first = product.columns.begin; first < product.columns.end; first += kSumColumns) {
    const int64_t end = std::min(first + kSumColumns, product.columns.end);
    for (int64_t column = first; column < end; column += kPanelWidth) {
      for (int64_t k = 0; k < depth; k += kSliceDepth) {
        const int64_t count = std::min(kSliceDepth, depth - k);
        const int8_t* const packed = product.panels + column * depth + k * kPanelWidth;
        widenPanel(packed, count, panel);
        multiplyPairs({left + k, stride, panel, count, sums + column - first, kSumColumns, k > 0,
                       packed + count * kPanelWidth, aheadStep},
                      rows);
      }
    }
    simd::finishSums({sums, kSumColumns, product.rows, {first, end}}, finish);
  }
}

#endif

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(multiplyBytes);
HWY_EXPORT(multipliesPairs);

int64_t ByteProduct::scratchBytes(int64_t rows, int64_t depth) {
  constexpr int64_t kPanelBytes = int64_t{16} * 1024;
  return rows * (4 * kSumColumns + 2 * (depth + 64)) + kPanelBytes;
}

void multiplyBytes(const ByteProduct& product, const SumsFinish& finish) {
  HWY_DYNAMIC_DISPATCH(multiplyBytes)(product, finish);
}

bool multipliesPairs() { return HWY_DYNAMIC_DISPATCH(multipliesPairs)(); }

}  // namespace poprt::simd
#endif
