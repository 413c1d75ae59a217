// From sums and floats to the levels of the next quantised tensor.
#include <algorithm>
#include <array>
#include <bit>

#include "runtime/cpu/simd/quantized.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/levels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

using program::DataType;
using Integers = hn::RebindToSigned<Floats>;

/// Writes `levelAt(index, lanes)`, an integer from 0 to 255, for each vector of an array, with the bits of `flip`
/// flipped.
template <typename Level>
HWY_INLINE void storeLevels(uint8_t* to, int64_t count, uint8_t flip, const Level& levelAt) {
  const hn::Repartition<int16_t, Floats> shorts;
  const hn::Repartition<uint8_t, Floats> bytes;
  // x86 narrows within each 128 bits, which interleaves the four vectors, four bytes at a time.
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int lane = 0; lane < kLanes; ++lane) order[lane] = lane % (kLanes / 4) * 4 + lane / (kLanes / 4);
    return order;
  }();
  int64_t first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
    const auto two = [&](int64_t i) HWY_ATTR {
      return hn::ReorderDemote2To(shorts, levelAt(i, Whole()), levelAt(i + kLanes, Whole()));
    };
    const auto mixed = hn::Xor(hn::ReorderDemote2To(bytes, two(first), two(first + 2 * kLanes)), hn::Set(bytes, flip));
    const auto ordered =
        hn::TableLookupLanes(hn::BitCast(Integers(), mixed), hn::SetTableIndices(Integers(), kOrder.data()));
    hn::StoreU(hn::BitCast(bytes, ordered), bytes, to + first);
  }
  const hn::Rebind<uint8_t, Floats> narrow;
  forEachVector(count - first, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.store(narrow, hn::Xor(hn::DemoteTo(narrow, levelAt(first + i, lanes)), hn::Set(narrow, flip)),
                to + first + i);
  });
}

/// Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits, offset by these.
constexpr float kRounder = 0x1.8p23F;
constexpr int32_t kRounderBits = std::bit_cast<int32_t>(kRounder);

HWY_FLATTEN void toLevels(const BlockArguments& arguments, void* result, int64_t count) {
  const auto* const values = static_cast<const float*>(arguments[0]);
  const auto* const scales = static_cast<const float*>(arguments[1]);
  const auto* const zeros = static_cast<const float*>(arguments[2]);
  storeLevels(static_cast<uint8_t*>(result), count, 0, [=](int64_t i, auto lanes) HWY_ATTR {
    const Vector level =
        hn::Add(hn::Round(hn::Div(lanes.load(values + i), lanes.load(scales + i))), lanes.load(zeros + i));
    return hn::ConvertInRangeTo(Integers(), hn::Min(hn::Max(level, splat(0)), splat(255)));
  });
}

HWY_INLINE Vector onLevels(Vector x, const program::Levels& levels) {
  return clamp(levels.rounds ? hn::Round(x) : x, splat(levels.low), splat(levels.high));
}

/// `Residual` is void if there is none.
template <bool kGivesBytes, bool kHasSecond, typename Residual>
HWY_FLATTEN void finishAs(const SumsBlock& sharedBlock, const SumsFinish& sharedFinish) {
  // These are copies, since each store might otherwise have changed them.
  const SumsBlock block = sharedBlock;
  const SumsFinish finish = sharedFinish;
  const program::QuantizedProduct& product = *finish.product;
  const program::Levels first = product.first;
  const program::Levels last = kHasSecond ? product.second : product.first;
  const uint8_t flip = product.element == DataType::S8 ? 0x80 : 0;
  const auto excess =
      hn::Sub(hn::Set(Integers(), kRounderBits - flip), hn::ConvertTo(Integers(), splat(product.shift)));
  const Vector weight = splat(product.weight);
  const Vector residualZero = splat(product.residualZero);
  const Vector residualWeight = splat(product.residualWeight);
  const Vector offset = splat(product.offset);
  const Vector shift = splat(product.shift);
  const Vector factor = splat(product.factor);
  const float* const bias = finish.bias + block.columns.begin;

  const int32_t* sums = block.sums;
  for (int64_t row = block.rows.begin; row < block.rows.end; ++row, sums += block.stride) {
    const int64_t owner = finish.owners != nullptr ? finish.owners[row] : 0;
    const int32_t* const offsets = finish.offsets + owner * finish.offsetStride + block.columns.begin;
    const float* const scales = finish.scales + owner * finish.scaleStride + block.columns.begin;
    const int64_t start = row * finish.columns + block.columns.begin;
    // All but the last stage's levels.
    const auto valueAt = [&](int64_t i, auto lanes) HWY_ATTR {
      const auto exact = hn::Add(hn::LoadU(Integers(), sums + i), lanes.load(Integers(), offsets + i));
      Vector x = hn::MulAdd(hn::ConvertTo(Floats(), exact), lanes.load(scales + i), lanes.load(bias + i));
      if constexpr (kHasSecond) x = hn::MulAdd(onLevels(x, first), weight, offset);
      if constexpr (!std::is_void_v<Residual>) {
        const Vector term = loadAsFloats(static_cast<const Residual*>(finish.residual) + start + i, lanes);
        x = hn::MulAdd(hn::Sub(term, residualZero), residualWeight, x);
      }
      return x;
    };
    if constexpr (kGivesBytes) {
      storeLevels(static_cast<uint8_t*>(finish.result) + start, block.columns.size(), flip,
                  [&](int64_t i, auto lanes) HWY_ATTR {
                    const Vector rounded =
                        hn::Add(clamp(valueAt(i, lanes), splat(last.low), splat(last.high)), splat(kRounder));
                    return hn::Sub(hn::BitCast(Integers(), rounded), excess);
                  });
    } else {
      forEachVector(block.columns.size(), [&](int64_t i, auto lanes) HWY_ATTR {
        lanes.store(hn::Mul(hn::Add(onLevels(valueAt(i, lanes), last), shift), factor),
                    static_cast<float*>(finish.result) + start + i);
      });
    }
  }
}

template <bool kGivesBytes>
void finishWith(const SumsBlock& block, const SumsFinish& finish) {
  if (!finish.product->hasSecond) return finishAs<kGivesBytes, false, void>(block, finish);
  if (finish.residual == nullptr) return finishAs<kGivesBytes, true, void>(block, finish);
  if (finish.residualElement == DataType::U8) return finishAs<kGivesBytes, true, uint8_t>(block, finish);
  if (finish.residualElement == DataType::S8) return finishAs<kGivesBytes, true, int8_t>(block, finish);
  finishAs<kGivesBytes, true, float>(block, finish);
}

void keepSums(const SumsBlock& block, const SumsFinish& finish) {
  const int32_t* sums = block.sums;
  for (int64_t row = block.rows.begin; row < block.rows.end; ++row, sums += block.stride) {
    int32_t* const out = static_cast<int32_t*>(finish.result) + row * finish.columns + block.columns.begin;
    if (finish.offsets == nullptr) {
      std::copy_n(sums, block.columns.size(), out);
    } else {
      const int64_t owner = finish.owners != nullptr ? finish.owners[row] : 0;
      std::transform(sums, sums + block.columns.size(),
                     finish.offsets + owner * finish.offsetStride + block.columns.begin, out, std::plus());
    }
  }
}

void finishSums(const SumsBlock& block, const SumsFinish& finish) {
  if (finish.product == nullptr || finish.product->element == DataType::S32) return keepSums(block, finish);
  finish.product->element == DataType::F32 ? finishWith<false>(block, finish) : finishWith<true>(block, finish);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(toLevels);
HWY_EXPORT(finishSums);

void toLevels(const BlockArguments& arguments, void* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(toLevels)(arguments, result, count);
}

void finishSums(const SumsBlock& block, const SumsFinish& finish) { HWY_DYNAMIC_DISPATCH(finishSums)(block, finish); }

}  // namespace poprt::simd
#endif
