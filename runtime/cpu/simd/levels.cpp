// From sums and floats to the levels of the next quantised tensor.
#include <algorithm>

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

/// The values are integers that fit a byte, or NaN, which gives 0.
template <typename Lanes>
HWY_INLINE void storeBytes(Vector values, uint8_t* to, Lanes lanes) {
  const hn::Rebind<uint8_t, Floats> narrow;
  const auto integers = hn::ConvertInRangeTo(Integers(), values);
  lanes.store(narrow, hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<Floats>(), integers)), to);
}

void toLevels(const BlockArguments& arguments, void* result, int64_t count) {
  const auto* const values = static_cast<const float*>(arguments[0]);
  const auto* const scales = static_cast<const float*>(arguments[1]);
  const auto* const zeros = static_cast<const float*>(arguments[2]);
  forEachVector(count, [=](int64_t i, auto lanes) HWY_ATTR {
    const Vector level =
        hn::Add(hn::Round(hn::Div(lanes.load(values + i), lanes.load(scales + i))), lanes.load(zeros + i));
    storeBytes(clamp(level, splat(0), splat(255)), static_cast<uint8_t*>(result) + i, lanes);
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
  const program::Levels second = product.second;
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
    forEachVector(block.columns.size(), [&](int64_t i, auto lanes) HWY_ATTR {
      const auto exact = hn::Add(hn::LoadU(Integers(), sums + i), lanes.load(Integers(), offsets + i));
      Vector x =
          onLevels(hn::MulAdd(hn::ConvertTo(Floats(), exact), lanes.load(scales + i), lanes.load(bias + i)), first);
      if constexpr (kHasSecond) x = hn::MulAdd(x, weight, offset);
      if constexpr (!std::is_void_v<Residual>) {
        const Vector term = loadAsFloats(static_cast<const Residual*>(finish.residual) + start + i, lanes);
        x = hn::MulAdd(hn::Sub(term, residualZero), residualWeight, x);
      }
      if constexpr (kHasSecond) x = onLevels(x, second);
      x = hn::Add(x, shift);
      if constexpr (kGivesBytes) {
        storeBytes(x, static_cast<uint8_t*>(finish.result) + start + i, lanes);
      } else {
        lanes.store(hn::Mul(x, factor), static_cast<float*>(finish.result) + start + i);
      }
    });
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
