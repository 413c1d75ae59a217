// Products with weights of 4 or 8 bits. Each lane is a column, and each of its words holds that column's next codes.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/cpu/simd/generation.hpp"
#include "runtime/program/primitives.hpp"

// As in bytes.cpp, VNNI has a target of its own.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL))

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/blocks.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using Words = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;
using Codes = hn::Repartition<uint8_t, Floats>;
using Levels = hn::Repartition<int8_t, Floats>;
using Pairs = hn::Repartition<int16_t, Floats>;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kWordRowBytes = kPanelWidth * kWordBytes;  // One word of each column of a panel.
constexpr int64_t kGroupSize = RoundedGroup::kSize;

/// A vector's worth of columns.
struct Columns {
  const uint8_t* codes;
  int64_t firstScale;
};

HWY_INLINE Columns columnsFrom(const BlockWeights& weights, int64_t column) {
  const int64_t panel = column / kPanelWidth;
  const int64_t words = weights.blocks * weights.blockSize * weights.bits / 32;
  return {weights.codes + panel * words * kWordRowBytes + column % kPanelWidth * kWordBytes,
          panel * weights.blocks * kPanelWidth + column % kPanelWidth};
}

HWY_INLINE Vector scalesAt(const BlockWeights& weights, int64_t index) {
  if (!weights.scalesAreHalved) return hn::LoadU(Floats(), static_cast<const float*>(weights.scales) + index);
  const auto halves = hn::LoadU(hn::Rebind<uint16_t, Floats>(), static_cast<const uint16_t*>(weights.scales) + index);
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
}

HWY_INLINE Vector zerosAt(const BlockWeights& weights, int64_t index) {
  return weights.zeros != nullptr ? hn::LoadU(Floats(), weights.zeros + index) : splat(weights.bits == 4 ? 8 : 128);
}

HWY_INLINE WordVector wordsAt(const uint8_t* codes) { return hn::BitCast(Words(), hn::LoadU(Codes(), codes)); }

template <int kBits>
void widenColumns(const BlockWeights& weights, Columns columns, program::Range depth, float* rows) {
  constexpr int kCodesInWord = 32 / kBits;
  const int blockShift = std::countr_zero(static_cast<uint64_t>(weights.blockSize));
  for (int64_t row = depth.begin; row < depth.end; row += kCodesInWord) {
    const int64_t index = columns.firstScale + (row >> blockShift) * kPanelWidth;
    const Vector scales = scalesAt(weights, index);
    const Vector zeros = zerosAt(weights, index);
    WordVector words = wordsAt(columns.codes + row / kCodesInWord * kWordRowBytes);
    HWY_UNROLL(8)
    for (int code = 0; code < kCodesInWord; ++code, rows += kPanelWidth, words = hn::ShiftRight<kBits>(words)) {
      const Vector value = hn::ConvertTo(Floats(), hn::And(words, hn::Set(Words(), (1 << kBits) - 1)));
      hn::StoreU(hn::Mul(hn::Sub(value, zeros), scales), Floats(), rows);
    }
  }
}

void widenBlocks(const BlockWeights& weights, int64_t panel, program::Range depth, float* rows) {
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes)
    (weights.bits == 4 ? widenColumns<4> : widenColumns<8>)(weights, columnsFrom(weights, panel * kPanelWidth + lane),
                                                            depth, rows + lane);
}

void roundGroup(const float* values, int64_t bits, RoundedGroup& group) {
  constexpr float kLargestLevel = 127;
  Vector largest = splat(0);
  Vector poison = splat(0);  // NaN if a value is not finite, which must reach the result.
  for (int64_t index = 0; index < kGroupSize; index += kLanes) {
    const Vector value = hn::LoadU(Floats(), values + index);
    largest = hn::Max(largest, hn::Abs(value));
    poison = hn::MulAdd(value, splat(0), poison);
  }
  const float range = hn::ReduceMax(Floats(), largest);
  const Vector factor = splat(std::min(kLargestLevel / range, std::numeric_limits<float>::max()));
  const hn::Rebind<int8_t, Floats> bytes;
  static constexpr std::array<int8_t, 16> kEvenThenOdd = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
  WordVector sum = hn::Zero(Words());
  for (int64_t index = 0; index < kGroupSize; index += kLanes) {
    const WordVector levels = hn::NearestInt(hn::Mul(hn::LoadU(Floats(), values + index), factor));
    sum = hn::Add(sum, levels);
    auto narrowed = hn::DemoteTo(bytes, levels);
    if (kLanes >= 8 && bits == 4) narrowed = hn::TableLookupBytes(narrowed, hn::LoadU(bytes, kEvenThenOdd.data()));
    hn::StoreU(narrowed, bytes, group.levels.data() + index);
  }
  if (kLanes < 8 && bits == 4) {
    const auto inOrder = group.levels;
    for (int index = 0; index < kGroupSize; ++index)
      group.levels[index] = inOrder[index / 8 * 8 + kEvenThenOdd[index % 8]];
  }
  group.scale = range / kLargestLevel + hn::ReduceSum(Floats(), poison);
  group.sum = group.scale * static_cast<float>(hn::ReduceSum(Words(), sum));
}

void roundRow(const float* row, int64_t length, int64_t bits, std::span<RoundedGroup> groups) {
  for (int64_t start = 0; RoundedGroup& group : groups) {
    if (start + kGroupSize <= length) {
      roundGroup(row + start, bits, group);
    } else {
      std::array<float, kGroupSize> padded{};
      if (start < length) std::copy(row + start, row + length, padded.begin());
      roundGroup(padded.data(), bits, group);
    }
    start += kGroupSize;
  }
}

// A code of 4 bits times a level is at most 15 * 127, so sixteen such products fit in an int16. Without VNNI, each
// int16 of a sum takes two at a time, eight times in a group. Codes of 8 bits are taken as two of 4, and so are exact
// too.

#if HWY_TARGET <= HWY_AVX3_DL
HWY_INLINE void addProducts(WordVector codes, WordVector levels, WordVector& sums) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(levels.raw));
}
HWY_INLINE WordVector totalsOf(WordVector sums) { return sums; }
#else
HWY_INLINE void addProducts(WordVector codes, WordVector levels, WordVector& sums) {
  const auto products = hn::SatWidenMulPairwiseAdd(Pairs(), hn::BitCast(Codes(), codes), hn::BitCast(Levels(), levels));
  sums = hn::BitCast(Words(), hn::Add(hn::BitCast(Pairs(), sums), products));
  asm("" : "+v"(sums.raw));  // GCC would otherwise put off the additions, and spill the products.
}
HWY_INLINE WordVector totalsOf(WordVector sums) {
  return hn::WidenMulPairwiseAdd(Words(), hn::BitCast(Pairs(), sums), hn::Set(Pairs(), 1));
}
#endif

// The sums of a group, two vectors of codes and one of levels fill the 16 registers of AVX2.
constexpr int kTileRows = 6;
constexpr int kTileVectors = 2;

/// Weights come from memory. This far ahead, a line has time to arrive.
constexpr int64_t kPrefetchBytes = 2048;

template <int kRows>
struct GroupSums {
  /// Adds the products of the low or the high halves of one word's bytes with four levels of each row.
  HWY_INLINE void add(const Columns (&columns)[kTileVectors], int64_t offset, bool high,
                      const RoundedGroup* const (&left)[kRows], int level) {
    WordVector codes[kTileVectors];
    HWY_UNROLL(2)
    for (int v = 0; v < kTileVectors; ++v) {
      const WordVector words = wordsAt(columns[v].codes + offset);
      codes[v] = hn::And(high ? hn::ShiftRight<4>(words) : words, hn::Set(Words(), 0x0f0f0f0f));
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      int32_t quad = 0;
      std::memcpy(&quad, left[r]->levels.data() + level, sizeof(quad));
      const WordVector levels = hn::Set(Words(), quad);
      HWY_UNROLL(2)
      for (int v = 0; v < kTileVectors; ++v) addProducts(codes[v], levels, sums[r][v]);
    }
  }

  WordVector sums[kRows][kTileVectors] = {};
};

template <int kBits, int kRows>
HWY_NOINLINE void multiplyTile(const BlockProduct& product, int64_t row, int64_t column) {
  constexpr int64_t kGroupBytes = kGroupSize * kBits / 32 * kWordRowBytes;
  const BlockWeights weights = product.weights;
  const int64_t groups = weights.blocks * weights.blockSize / kGroupSize;
  const int groupShift = std::countr_zero(static_cast<uint64_t>(weights.blockSize / kGroupSize));
  const Columns columns[kTileVectors] = {
      columnsFrom(weights, column),
      columnsFrom(weights, column + kLanes < product.columns.end ? column + kLanes : column)};
  const RoundedGroup* left[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) left[r] = product.left + (row + r) * groups;
  Vector results[kRows][kTileVectors] = {};

  for (int64_t group = 0; group < groups; ++group) {
    if (row == 0) {
      for (int v = 0; v < (kLanes == kPanelWidth ? kTileVectors : 1); ++v) {
        HWY_UNROLL(8)
        for (int64_t line = 0; line < kGroupBytes; line += 64)
          __builtin_prefetch(columns[v].codes + group * kGroupBytes + line + kPrefetchBytes);
      }
    }
    const int64_t block = (group >> groupShift) * kPanelWidth;
    // With 8 bits, the first pass takes the low halves of the codes, and the second the high ones.
    HWY_UNROLL(2)
    for (int pass = 0; pass < kBits / 4; ++pass) {
      GroupSums<kRows> dots;
      HWY_UNROLL(8)
      for (int quad = 0; quad < kGroupSize / 4; ++quad)
        dots.add(columns, group * kGroupBytes + (kBits == 4 ? quad / 2 : quad) * kWordRowBytes,
                 (kBits == 4 ? quad % 2 : pass) == 1, left, 4 * quad);
      HWY_UNROLL(2)
      for (int v = 0; v < kTileVectors; ++v) {
        const Vector scales = hn::Mul(scalesAt(weights, columns[v].firstScale + block), splat(pass == 0 ? 1 : 16));
        const Vector zeros = zerosAt(weights, columns[v].firstScale + block);
        HWY_UNROLL(8)
        for (int r = 0; r < kRows; ++r) {
          Vector dot = hn::Mul(hn::ConvertTo(Floats(), totalsOf(dots.sums[r][v])), splat(left[r]->scale));
          if (pass == 0) dot = hn::NegMulAdd(zeros, splat(left[r]->sum), dot);
          results[r][v] = hn::MulAdd(dot, scales, results[r][v]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) ++left[r];
  }

  for (int r = 0; r < kRows; ++r) {
    for (int64_t v = 0, first = column; v < kTileVectors && first < product.columns.end; ++v, first += kLanes)
      hn::StoreN(results[r][v], Floats(), product.result + (row + r) * product.resultStride + first,
                 product.columns.end - first);
  }
}

template <int kBits>
void multiplyTiles(const BlockProduct& product) {
  for (int64_t column = product.columns.begin; column < product.columns.end; column += kTileVectors * kLanes) {
    int64_t row = 0;
    for (; row + kTileRows <= product.rows; row += kTileRows) multiplyTile<kBits, kTileRows>(product, row, column);
    for (; row + 2 <= product.rows; row += 2) multiplyTile<kBits, 2>(product, row, column);
    if (row < product.rows) multiplyTile<kBits, 1>(product, row, column);
  }
}

void multiplyBlocks(const BlockProduct& product) {
  (product.weights.bits == 4 ? multiplyTiles<4> : multiplyTiles<8>)(product);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(widenBlocks);
HWY_EXPORT(roundRow);
HWY_EXPORT(multiplyBlocks);

void widenBlocks(const BlockWeights& weights, int64_t panel, program::Range depth, float* rows) {
  HWY_DYNAMIC_DISPATCH(widenBlocks)(weights, panel, depth, rows);
}

void roundRow(const float* row, int64_t length, int64_t bits, std::span<RoundedGroup> groups) {
  HWY_DYNAMIC_DISPATCH(roundRow)(row, length, bits, groups);
}

void multiplyBlocks(const BlockProduct& product) { HWY_DYNAMIC_DISPATCH(multiplyBlocks)(product); }

}  // namespace poprt::simd
#endif
