// The uint8 x int8 product on processors without VNNI.
//
// They have an instruction that adds two neighbouring products of bytes into an int16, and saturates. Using it is a
// third faster than widening both operands, and it is exact in either of two cases:
//
// - The two activations add up to at most 256. After a ReLU nearly all pairs do. The few others lose their second
//   element, whose products are then added apart.
// - The weights are within 64 of zero, as those of 7 bits are.
//
// Whatever meets neither is widened to int16.
#include <algorithm>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/bytes_without_vnni.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using program::kQuad;
using Activations = hn::Repartition<uint8_t, Floats>;
using Weights = hn::Repartition<int8_t, Floats>;
constexpr int64_t kByteLanes = 4 * kLanes;

/// What follows a row meets zeros, so it may be anything.
void widenLeft(const ByteProduct& product, int16_t* wide, int64_t stride) {
  constexpr int64_t kShortLanes = 2 * kLanes;
  const uint8_t flip = product.leftIsSigned ? 0x80 : 0;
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
      hn::StoreU(first, Shorts(), wide + kLanes * 2 * v);
      hn::StoreU(second, Shorts(), wide + kPanelPairShorts + kLanes * 2 * v);
    }
  }
}

bool hasSevenBits(const int8_t* weights, int64_t count) {
  auto largest = hn::Zero(Activations());
  for (int64_t index = 0; index < count; index += kByteLanes)
    largest = hn::Max(largest, hn::BitCast(Activations(), hn::Abs(hn::LoadU(Weights(), weights + index))));
  return hn::AllTrue(Activations(), hn::Le(largest, hn::Set(Activations(), 64)));
}

HWY_INLINE SumVector quadProducts(hn::Vec<Activations> elements, hn::Vec<Weights> weights) {
  return hn::WidenMulPairwiseAdd(Sums(), hn::SatWidenMulPairwiseAdd(Shorts(), elements, weights), hn::Set(Shorts(), 1));
}

/// sums [rows, 16] = left [rows, depth] x a panel
struct QuadProduct {
  const uint8_t* left;
  int64_t leftStride;
  const int8_t* panel;
  int64_t depth;
  int32_t* sums;
  const int8_t* ahead;  // As in PairProduct.
  int64_t aheadStep;
};

/// Moves the product on past these rows.
template <int kRows>
HWY_NOINLINE void multiplyQuadTiles(QuadProduct& shared, int64_t rows) {
  QuadProduct product = shared;
  for (; rows > 0; rows -= kRows, product.left += kRows * product.leftStride, product.sums += kRows * kSumColumns) {
    PanelSums<kRows> tile(nullptr, 0);
    const int8_t* weights = product.panel;
    for (const uint8_t *left = product.left, *end = left + product.depth; left < end;
         left += kQuad, weights += kPanelQuadBytes, product.ahead += product.aheadStep) {
      __builtin_prefetch(product.ahead, 0, 2);
      hn::Vec<Weights> column[kPanelVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v) column[v] = hn::LoadU(Weights(), weights + v * kByteLanes);
      HWY_UNROLL(12)
      for (int r = 0; r < kRows; ++r) {
        const auto elements = broadcastWord(Activations(), left + r * product.leftStride);
        SumVector products[kPanelVectors];
        HWY_UNROLL(4)
        for (int v = 0; v < kPanelVectors; ++v) products[v] = quadProducts(elements, column[v]);
        tile.add(r, products);
      }
    }
    tile.store(product.sums, kSumColumns);
  }
  shared = product;
}

class ByteMultiplier {
 public:
  explicit ByteMultiplier(const ByteProduct& product)
      : product_(product),
        rows_(product.rows.size()),
        depth_(roundUp(product.depth, kQuad)),
        stride_((ceilDiv(depth_, 64) | 1) * 64),
        wideStride_((ceilDiv(depth_, 32) | 1) * 32),
        sums_(reinterpret_cast<int32_t*>(product.scratch)),
        widePanel_(reinterpret_cast<int16_t*>(sums_ + rows_ * kSumColumns)),
        wideLeft_(widePanel_ + kSliceDepth * kPanelWidth),
        left_(reinterpret_cast<uint8_t*>(wideLeft_ + rows_ * wideStride_)),
        excess_(reinterpret_cast<Excess*>(left_ + rows_ * stride_)) {}

  void run(const SumsFinish& finish) {
    const bool pairsAreSmall = stageLeft<true>();
    bool isStaged = pairsAreSmall;
    bool widens = false;
    for (int64_t first = product_.columns.begin; first < product_.columns.end; first += kSumColumns) {
      const int64_t end = std::min(first + kSumColumns, product_.columns.end);
      for (int64_t column = first; column < end; column += kPanelWidth) {
        const int8_t* const panel = product_.panels + column * depth_;
        if (!pairsAreSmall && !widens && !hasSevenBits(panel, depth_ * kPanelWidth)) {
          widens = true;
          widenLeft(product_, wideLeft_, wideStride_);
        }
        if (!widens && !isStaged) isStaged = stageLeft<false>();
        widens ? multiplyWidened(panel, sums_ + column - first) : multiplyQuads(panel, sums_ + column - first);
      }
      simd::finishSums({sums_, kSumColumns, product_.rows, {first, end}}, finish);
    }
  }

 private:
  /// A slice of a widened panel takes 16 KiB, and so stays in the L1 cache beside the rows that stream past it.
  static constexpr int64_t kSliceDepth = 512;

  /// An element that has been taken out of the left matrix.
  struct Excess {
    int32_t row;
    int32_t k;  // Where its quad starts.
    uint32_t quad;
  };

  /// Copies the rows as unsigned bytes. With `kSplits`, it takes apart the pairs that could saturate, and gives up once
  /// they prove too many.
  template <bool kSplits>
  bool stageLeft() {
    const auto flip = hn::Set(Activations(), product_.leftIsSigned ? 0x80 : 0);
    const int64_t depth = product_.depth;
    const uint8_t* from = product_.left;
    const uint8_t* const end = from + rows_ * depth;
    excessCount_ = 0;
    uint8_t* to = left_;
    for (int64_t row = 0, stride = stride_; from < end; ++row, from += depth, to += stride) {
      for (int64_t k = 0; k < depth; k += kByteLanes) {
        const auto bytes =
            hn::Xor(HWY_LIKELY(k + kByteLanes <= end - from) ? hn::LoadU(Activations(), from + k)
                                                             : hn::LoadN(Activations(), from + k, depth - k),
                    flip);
        hn::StoreU(bytes, Activations(), to + k);
        const auto areLarge =
            hn::Gt(hn::SatWidenMulPairwiseAdd(Shorts(), bytes, hn::Set(Weights(), 1)), hn::Set(Shorts(), 256));
        if (!kSplits || HWY_LIKELY(hn::AllFalse(Shorts(), areLarge))) continue;
        uint64_t pairs = 0;
        hn::StoreMaskBits(Shorts(), areLarge, reinterpret_cast<uint8_t*>(&pairs));
        if (!splitPairs(row, k, pairs)) return false;
      }
    }
    return true;
  }

  /// `pairs` has a bit for each pair from `k` on.
  HWY_NOINLINE bool splitPairs(int64_t row, int64_t k, uint64_t pairs) {
    // Past one in twelve quads, widening is faster. The first rows show that, with some slack for chance.
    const int64_t mostExcess = std::min(rows_, 2 * row + 8) * depth_ / kQuad / 12;
    for (; pairs != 0; pairs &= pairs - 1) {
      const int64_t odd = k + int64_t{2} * std::countr_zero(pairs) + 1;
      if (odd >= product_.depth) break;  // What follows a row meets zeros.
      if (excessCount_ >= mostExcess) return false;
      const uint32_t element = std::exchange(left_[row * stride_ + odd], 0);
      excess_[excessCount_++] = {static_cast<int32_t>(row), static_cast<int32_t>(odd - odd % kQuad),
                                 element << 8 * (odd % kQuad)};
    }
    return true;
  }

  int64_t aheadStep() const { return ceilDiv(kPanelQuadBytes, std::max<int64_t>(1, rows_ / kPairRows)); }

  void multiplyQuads(const int8_t* panel, int32_t* sums) const {
    QuadProduct quads{left_, stride_, panel, depth_, sums, panel + depth_ * kPanelWidth, aheadStep()};
    forEachTileHeight<kPairRows>(rows_,
                                 [&]<int kRows>(int64_t count) HWY_ATTR { multiplyQuadTiles<kRows>(quads, count); });
    for (const Excess& excess : std::span(excess_, excessCount_)) {
      const auto elements = broadcastWord(Activations(), &excess.quad);
      int32_t* const own = sums + excess.row * kSumColumns;
      const int8_t* const weights = panel + excess.k * kPanelWidth;
      HWY_UNROLL(4)
      for (int v = 0; v < kPanelVectors; ++v) {
        const SumVector products = quadProducts(elements, hn::LoadU(Weights(), weights + v * kByteLanes));
        hn::StoreU(hn::Add(hn::LoadU(Sums(), own + v * kLanes), products), Sums(), own + v * kLanes);
      }
    }
  }

  void multiplyWidened(const int8_t* panel, int32_t* sums) const {
    for (int64_t k = 0; k < depth_; k += kSliceDepth) {
      const int64_t count = std::min(kSliceDepth, depth_ - k);
      widenPanel(panel + k * kPanelWidth, count, widePanel_);
      multiplyPairs({wideLeft_ + k, wideStride_, widePanel_, count, sums, kSumColumns, k > 0,
                     panel + (k + count) * kPanelWidth, aheadStep()},
                    rows_);
    }
  }

  const ByteProduct& product_;
  int64_t rows_;
  int64_t depth_;
  int64_t stride_;  // Both are an odd number of cache lines, which spreads the rows over the cache's sets.
  int64_t wideStride_;
  int32_t* sums_;
  int16_t* widePanel_;
  int16_t* wideLeft_;
  uint8_t* left_;
  Excess* excess_;
  int64_t excessCount_ = 0;
};

void multiplyWithoutVnni(const ByteProduct& product, const SumsFinish& finish) { ByteMultiplier(product).run(finish); }

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(multiplyWithoutVnni);

void multiplyWithoutVnni(const ByteProduct& product, const SumsFinish& finish) {
  HWY_DYNAMIC_DISPATCH(multiplyWithoutVnni)(product, finish);
}

}  // namespace poprt::simd
#endif
