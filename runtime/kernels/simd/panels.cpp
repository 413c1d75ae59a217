// The innermost loop of the matrix product. A tile of the result, a few rows by two vectors, stays in registers while
// the depth goes by; each turn loads two vectors of a panel and one element of each row.
#include <algorithm>

#include "runtime/base/integers.hpp"
#include "runtime/program/primitives.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/simd/panels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::kernels::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;

constexpr int kTileRows = 6;  // Twelve sums, two weights and an element fit in 16 registers.
constexpr int64_t kTileColumns = 2 * kLanes;

/// Where a column's first element is. A tile is half a panel with SSE2, one with AVX2, and two with AVX-512.
const float* weightsAt(const PanelProduct& product, int64_t column) {
  return product.panels + column / kPanelWidth * product.panelStride + column % kPanelWidth;
}

template <int kRows, typename Lanes>
HWY_INLINE void storeSums(const PanelProduct& product, int64_t row, int64_t column, const Vector (&sums)[kRows],
                          Lanes lanes) {
  const Epilogue epilogue = product.epilogue;  // Copies, since each store might otherwise have changed them.
  float* const result = product.result;
  const int64_t stride = product.resultStride;
  const bool accumulate = product.accumulate;
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const int64_t offset = (row + r) * stride + column;
    const Vector total = accumulate ? hn::Add(sums[r], lanes.load(result + offset)) : sums[r];
    lanes.store(finish(total, epilogue, column, offset, lanes), result + offset);
  }
}

template <int kRows>
HWY_NOINLINE void multiplyTile(const PanelProduct& product, int64_t row, int64_t column) {
  const int64_t width = std::min(kTileColumns, product.columns - column);
  const float* first = weightsAt(product, column);
  const float* second =
      kLanes < kPanelWidth ? first + kLanes : weightsAt(product, column + (width > kLanes ? kLanes : 0));
  const float* left[kRows];
  Vector firstSums[kRows];
  Vector secondSums[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + (row + r) * product.leftStride;
    firstSums[r] = secondSums[r] = splat(0);
  }

  const int64_t depth = product.depth;
  HWY_UNROLL(4)
  for (int64_t k = 0; k < depth; ++k) {
    const Vector firstWeights = hn::LoadU(Floats(), first + k * kPanelWidth);
    const Vector secondWeights = hn::LoadU(Floats(), second + k * kPanelWidth);
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      const Vector element = splat(left[r][k]);
      firstSums[r] = hn::MulAdd(element, firstWeights, firstSums[r]);
      secondSums[r] = hn::MulAdd(element, secondWeights, secondSums[r]);
    }
  }

  if (width == kTileColumns) {
    storeSums(product, row, column, firstSums, Whole());
    storeSums(product, row, column + kLanes, secondSums, Whole());
  } else if (width == kLanes) {
    storeSums(product, row, column, firstSums, Whole());
  } else {
    storeSums(product, row, column, firstSums, Partial{static_cast<std::size_t>(std::min(width, kLanes))});
    if (width > kLanes) {
      storeSums(product, row, column + kLanes, secondSums, Partial{static_cast<std::size_t>(width - kLanes)});
    }
  }
}

void multiplyPanels(const PanelProduct& product) {
  constexpr std::array kTileOfHeight = {multiplyTile<1>, multiplyTile<2>, multiplyTile<3>,
                                        multiplyTile<4>, multiplyTile<5>, multiplyTile<kTileRows>};
  // Tiles are of nearly equal height, because a short last one would wait on its few sums.
  const int64_t tiles = ceilDiv(product.rows, kTileRows);
  const int64_t shortHeight = product.rows / tiles;
  const int64_t tallTiles = product.rows % tiles;
  const int64_t linesPerTile = ceilDiv(product.depth, tiles);

  for (int64_t column = 0; column < product.columns; column += kTileColumns) {
    // Weights come from memory, so while one panel is in use the next is fetched, a few lines for each tile.
    const int64_t next = column + kTileColumns;
    const float* upcoming = next < product.columns ? weightsAt(product, next) : product.upcoming;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      for (int64_t line = tile * linesPerTile; line < (tile + 1) * linesPerTile; ++line) {
        for (int64_t panel = 0; panel * kPanelWidth < kTileColumns; ++panel) {
          __builtin_prefetch(upcoming + panel * product.panelStride + line * kPanelWidth, 0, 2);
        }
      }
      const int64_t height = shortHeight + (tile < tallTiles ? 1 : 0);
      kTileOfHeight[height - 1](product, row, column);
      row += height;
    }
  }
}

void spendFlops(int64_t count) {
  constexpr int kChains = 12;
  volatile float opaque = 0;  // Keeps the compiler from knowing the result, and from dropping it.
  const Vector factor = splat(opaque);
  Vector sums[kChains];
  HWY_UNROLL(12)
  for (Vector& sum : sums) sum = splat(opaque);
  for (; count > 0; count -= kLanes * kChains * 2) {
    HWY_UNROLL(12)
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  HWY_UNROLL(12)
  for (const Vector& sum : sums) opaque = hn::ReduceSum(Floats(), sum);
}

}  // namespace
}  // namespace poprt::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::kernels::simd {

HWY_EXPORT(multiplyPanels);
HWY_EXPORT(spendFlops);

void spendFlops(int64_t count) { HWY_DYNAMIC_DISPATCH(spendFlops)(count); }

void multiplyPanels(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiplyPanels)(product); }

}  // namespace poprt::kernels::simd
#endif
