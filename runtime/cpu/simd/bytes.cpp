// The innermost loop of the uint8 x int8 product. Each lane sums four neighbouring products at a time, exactly.
#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/base/integers.hpp"
#include "runtime/cpu/simd/simd.hpp"
#include "runtime/program/primitives.hpp"

// Here VNNI, which is one instruction for that, earns a target of its own.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL))

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/bytes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using program::kPanelWidth;
using program::kQuad;
using Sums = hn::ScalableTag<int32_t>;

constexpr int64_t kSumLanes = hn::MaxLanes(Sums());
constexpr int kVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
constexpr int kTileRows = HWY_TARGET <= HWY_AVX3_DL ? 6 : 4;

HWY_INLINE hn::Vec<Sums> addProducts(hn::Vec<hn::Repartition<uint8_t, Sums>> left,
                                     hn::Vec<hn::Repartition<int8_t, Sums>> right, hn::Vec<Sums> sums) {
#if HWY_TARGET <= HWY_AVX3_DL
  // Around the intrinsic, GCC copies each sum to another register and back, and spills.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
  return sums;
#else
  return hn::SumOfMulQuadAccumulate(Sums(), left, right, sums);
#endif
}

struct Tile {
  int64_t row;
  int64_t column;
  const char* ahead;  // As in panels.cpp.
  int64_t aheadStep;
};

template <int kRows>
HWY_NOINLINE void multiplyTile(const ByteProduct& product, Tile tile) {
  const int64_t row = tile.row;
  const hn::Repartition<uint8_t, Sums> unsignedBytes;
  const hn::Repartition<int8_t, Sums> signedBytes;
  const int64_t depth = product.quads * kQuad;
  const uint8_t* left = product.left + row * depth;
  const int8_t* weights[kVectors];
  hn::Vec<Sums> sums[kVectors][kRows];
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    const int64_t first = tile.column + (tile.column + v * kSumLanes < product.columns ? v * kSumLanes : 0);
    weights[v] = product.panels + first / kPanelWidth * kPanelWidth * depth + first % kPanelWidth * kQuad;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) sums[v][r] = hn::Zero(Sums());
  }
  const char* ahead = tile.ahead;
  for (int64_t k = 0; k < depth; k += kQuad, ahead += tile.aheadStep) {
    __builtin_prefetch(ahead, 0, 2);
    hn::Vec<hn::Repartition<int8_t, Sums>> column[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) column[v] = hn::LoadU(signedBytes, weights[v] + k * kPanelWidth);
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      int32_t quad = 0;
      std::memcpy(&quad, left + r * depth + k, sizeof(quad));
      const auto elements = hn::BitCast(unsignedBytes, hn::Set(Sums(), quad));
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        sums[v][r] = addProducts(elements, column[v], sums[v][r]);
      }
    }
  }
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    const int64_t first = tile.column + v * kSumLanes;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      if (first < product.columns)
        hn::StoreN(sums[v][r], Sums(), product.result + (row + r) * product.resultStride + first,
                   product.columns - first);
    }
  }
}

void multiplyBytes(const ByteProduct& product) {
  constexpr int64_t kColumns = kVectors * kSumLanes;
  const int64_t depth = product.quads * kQuad;
  const int64_t aheadStep = ceilDiv(kColumns * kQuad, std::max<int64_t>(kVectors, product.rows / kTileRows));
  for (int64_t column = 0; column < product.columns; column += kColumns) {
    Tile tile{0, column, reinterpret_cast<const char*>(product.panels) + (column + kColumns) * depth, aheadStep};
    for (; tile.row + kTileRows <= product.rows; tile.row += kTileRows, tile.ahead += aheadStep * product.quads)
      multiplyTile<kTileRows>(product, tile);
    for (; tile.row + 2 <= product.rows; tile.row += 2) multiplyTile<2>(product, tile);
    if (tile.row < product.rows) multiplyTile<1>(product, tile);
  }
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(multiplyBytes);

void multiplyBytes(const ByteProduct& product) { HWY_DYNAMIC_DISPATCH(multiplyBytes)(product); }

}  // namespace poprt::simd
#endif
