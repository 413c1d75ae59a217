// The uint8 x int8 product with VNNI. Each lane sums four neighbouring products at a time.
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

// SSE2 takes the loops of VNNI, so that any machine can test them.
#if HWY_TARGET <= HWY_AVX3_DL || HWY_TARGET == HWY_SSE2

bool multipliesPairs() { return false; }

using program::kPanelWidth;
using program::kQuad;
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
  const uint8_t flip = product.leftIsSigned ? 0x80 : 0;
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
  constexpr int64_t kFinishedRows = int64_t{4} * kTileRows;  // Their sums stay in the L1 cache.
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
void multiplyBytes(const ByteProduct& product, const SumsFinish& finish) { multiplyWithoutVnni(product, finish); }

#endif

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(multiplyBytes);
HWY_EXPORT(multipliesPairs);

int64_t ByteProduct::scratchBytes(int64_t rows, int64_t depth) {
  // A row has its sums, and without VNNI three bytes for each element and less than one for the excess.
  constexpr int64_t kPanelBytes = int64_t{16} * 1024;
  return rows * 4 * (kSumColumns + depth + 64) + kPanelBytes;
}

void multiplyBytes(const ByteProduct& product, const SumsFinish& finish) {
  HWY_DYNAMIC_DISPATCH(multiplyBytes)(product, finish);
}

bool multipliesPairs() { return HWY_DYNAMIC_DISPATCH(multipliesPairs)(); }

}  // namespace poprt::simd
#endif
