// The innermost loop of the matrix product. A tile of the result, a few rows by a few vectors, stays in registers while
// the depth goes by; each turn loads a row of the panels and one element of each row.
#include <algorithm>

#include "runtime/base/integers.hpp"
#include "runtime/program/primitives.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/panels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;

// The sums, one vector of weights for each column of them, and an element fill the 16 or 32 registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
constexpr int64_t kTilePanels = ceilDiv(kTileColumns, kPanelWidth);

/// Where a column's first element is. A tile is half a panel with SSE2, one with AVX2, and four with AVX-512.
const float* weightsAt(const PanelProduct& product, int64_t column) {
  return product.panels + column / kPanelWidth * product.panelStride + column % kPanelWidth;
}

struct Tile {
  int64_t row;
  int64_t column;
  const char* ahead;  // Memory to fetch into L2 meanwhile,
  int64_t aheadStep;  // and how far to move along it at each turn.
};

/// Calls `body(sum, offset, lanes)` for each vector of a tile, with its place relative to the tile's first element.
template <int kRows, int kVectors, typename Lanes, typename Body>
HWY_INLINE void forEachSum(Vector (&sums)[kRows][kVectors], int64_t stride, Lanes lastLanes, const Body& body) {
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors - 1; ++v) body(sums[r][v], r * stride + v * kLanes, Whole());
    body(sums[r][kVectors - 1], r * stride + (kVectors - 1) * kLanes, lastLanes);
  }
}

template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void finishTile(const PanelProduct& product, const Tile& tile, Vector (&sums)[kRows][kVectors],
                           Lanes lastLanes) {
  const int64_t stride = product.resultStride;
  const int64_t resultOffset = tile.row * stride + tile.column;
  float* const result = product.result + resultOffset;
  const Epilogue epilogue = product.epilogue.at(tile.column, resultOffset);
  const auto add = [&](const float* terms, int64_t termStride) HWY_ATTR __attribute__((always_inline)) {
    forEachSum(sums, termStride, lastLanes, [&](Vector& sum, int64_t offset, auto lanes) HWY_ATTR {
      sum = hn::Add(sum, lanes.load(terms + offset));
    });
  };
  if (product.accumulate) add(result, stride);
  if (epilogue.bias != nullptr) add(epilogue.bias, 0);
  if (epilogue.residual != nullptr) add(epilogue.residual, stride);
  if (epilogue.low != Epilogue().low || epilogue.high != Epilogue().high) {
    forEachSum(sums, 0, lastLanes, [&](Vector& sum, int64_t, auto) HWY_ATTR {
      sum = clamp(sum, splat(epilogue.low), splat(epilogue.high));
    });
  }
  if (epilogue.roundToHalf)
    forEachSum(sums, 0, lastLanes, [&](Vector& sum, int64_t, auto) HWY_ATTR { sum = roundToHalf(sum); });
  forEachSum(sums, stride, lastLanes,
             [&](Vector& sum, int64_t offset, auto lanes) HWY_ATTR { lanes.store(sum, result + offset); });
}

template <int kRows, int kVectors>
HWY_FLATTEN void multiplyTile(const PanelProduct& product, const Tile& tile) {
  const float* weights[kVectors];
  const float* left[kRows];
  Vector sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) weights[v] = weightsAt(product, tile.column + v * kLanes);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) left[r] = product.left + (tile.row + r) * product.leftStride;
  forEachSum(sums, 0, Whole(), [](Vector& sum, int64_t, auto) HWY_ATTR { sum = splat(0); });

  const int64_t aheadStep = tile.aheadStep;
  const char* ahead = tile.ahead;
  const program::Range whole{0, product.depth};
  int64_t weight = 0;
  for (const program::Range run : product.runs.empty() ? std::span(&whole, 1) : product.runs) {
    HWY_UNROLL(2)
    for (int64_t k = run.begin; k < run.end; ++k, weight += kPanelWidth, ahead += aheadStep) {
      __builtin_prefetch(ahead, 0, 2);
      Vector column[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) column[v] = hn::LoadU(Floats(), weights[v] + weight);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Vector element = splat(left[r][k]);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(element, column[v], sums[r][v]);
      }
    }
  }

  if (const int64_t lastWidth = product.columns - tile.column - (kVectors - 1) * kLanes; lastWidth >= kLanes) {
    finishTile(product, tile, sums, Whole());
  } else {
    finishTile(product, tile, sums, Partial{static_cast<std::size_t>(lastWidth)});
  }
}

/// A tile of one vector needs more rows to hide the latency of a multiply-add. With 16 registers, a last vector rather
/// joins the tile before it, which then has fewer rows.
constexpr int kMostVectors = std::max(kTileVectors, 3);
constexpr int kMostRows = 8;
constexpr int64_t rowsOfTile(int64_t vectors) {
  return vectors == 1 ? kMostRows : vectors <= kTileVectors ? kTileRows : 4;
}

template <int... kIndex>
constexpr auto allTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiplyTile<std::min<int>(kIndex / kMostVectors + 1, rowsOfTile(kIndex % kMostVectors + 1)),
                                 kIndex % kMostVectors + 1>...};
}

/// A tile would otherwise wait at its end for these two streams.
HWY_INLINE void fetchResidualAndResult(const PanelProduct& product, int64_t firstRow, int64_t rows, int64_t column) {
  for (int64_t row = firstRow; row < firstRow + rows; ++row) {
    HWY_UNROLL(4)
    for (int64_t line = 0; line < kTilePanels; ++line) {
      const int64_t offset = row * product.resultStride + column + line * kPanelWidth;
      __builtin_prefetch(product.epilogue.residual + offset, 0, 3);
      __builtin_prefetch(product.result + offset, 1, 3);
    }
  }
}

/// With one row or two, the usual tile has too few sums to hide the latency of a multiply-add. So this takes as many
/// columns as it can in wider ones, and returns their number. The processor's own prefetching follows their panels.
template <int kRows>
int64_t multiplyWideTiles(const PanelProduct& product) {
  constexpr int kSums = 8;
  constexpr int64_t kColumns = kSums / kRows * kLanes;
  if constexpr (kColumns <= kTileColumns) return 0;
  int64_t column = 0;
  for (; column + kColumns <= product.columns; column += kColumns)
    multiplyTile<kRows, kSums / kRows>(product, {0, column, reinterpret_cast<const char*>(product.left), 0});
  return column;
}

/// How the rows are cut for tiles of some width.
struct TileRows {
  TileRows(int64_t rows, int64_t vectors)
      : tiles(ceilDiv(rows, rowsOfTile(vectors))),
        shortHeight(rows / tiles),
        tallTiles(rows % tiles),
        aheadStep(
            ceilDiv(kPanelWidth * static_cast<int64_t>(sizeof(float)), std::max<int64_t>(1, tiles / kTilePanels))) {}

  // Tiles are of nearly equal height, because a short last one would wait on its few sums.
  int64_t tiles;
  int64_t shortHeight;
  int64_t tallTiles;
  // Weights come from memory, so while some panels are in use, each tile fetches a stretch of one of the next.
  int64_t aheadStep;
};

void multiplyPanels(const PanelProduct& product) {
  static constexpr auto kTiles = allTiles(std::make_integer_sequence<int, kMostRows * kMostVectors>());
  const int64_t done = product.rows == 1   ? multiplyWideTiles<1>(product)
                       : product.rows == 2 ? multiplyWideTiles<2>(product)
                                           : 0;
  TileRows cut(product.rows, kTileVectors);
  for (int64_t column = done, vectors = 0; column < product.columns; column += vectors * kLanes) {
    const int64_t left = ceilDiv(product.columns - column, kLanes);
    const bool isLast = left <= kMostVectors;
    vectors = isLast ? left : kTileVectors;
    if (vectors != kTileVectors) cut = TileRows(product.rows, vectors);
    const float* upcoming = isLast ? product.upcoming : weightsAt(product, column + kTileColumns);
    const int64_t upcomingStride = isLast ? product.upcomingStride : product.panelStride;
    for (int64_t tile = 0, row = 0; tile < cut.tiles; ++tile) {
      const auto* panel = reinterpret_cast<const char*>(upcoming + tile % kTilePanels * upcomingStride);
      const int64_t height = cut.shortHeight + (tile < cut.tallTiles ? 1 : 0);
      if (product.epilogue.residual != nullptr) fetchResidualAndResult(product, row, height, column);
      kTiles[(height - 1) * kMostVectors + vectors - 1](
          product, {row, column, panel + tile / kTilePanels * cut.aheadStep * product.depth, cut.aheadStep});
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
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(multiplyPanels);
HWY_EXPORT(spendFlops);

void spendFlops(int64_t count) { HWY_DYNAMIC_DISPATCH(spendFlops)(count); }

void multiplyPanels(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiplyPanels)(product); }

}  // namespace poprt::simd
#endif
