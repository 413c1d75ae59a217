// Conversions between float32 and the types that models are stored in.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/casts.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

/// Through int32, which saturates, and with 0 for NaN.
void floatsToBytes(const BlockArguments& arguments, void* result, int64_t count) {
  const hn::RebindToSigned<Floats> wide;
  const hn::Rebind<uint8_t, Floats> narrow;
  forEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector x = lanes.load(static_cast<const float*>(arguments[0]) + i);
    const auto bits =
        hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::ConvertTo(wide, hn::IfThenZeroElse(hn::IsNaN(x), x)));
    hn::StoreN(hn::TruncateTo(narrow, bits), narrow, static_cast<uint8_t*>(result) + i, count - i);
  });
}

template <typename From>
void integersToFloats(const BlockArguments& arguments, void* result, int64_t count) {
  const auto* in = static_cast<const From*>(arguments[0]);
  auto* out = static_cast<float*>(result);
  for (int64_t i = 0; i < count; ++i) out[i] = in[i];  // The compiler vectorises it for each target.
}

// kFloat8 has 3 bits of mantissa, and its exponent's bias is 119 less than float32's. The sign alone is its NaN.
constexpr int kDroppedBits = 20;
constexpr int kBiasDifference = 119 << 3;
constexpr int kSignBit = 0x80;
constexpr int kLeastNormalBits = 8;
constexpr float kLeastFloat8 = 0x1p-10F;

void quantize(const BlockArguments& arguments, void* result, int64_t count) {
  const hn::RebindToSigned<Floats> wide;
  const hn::Rebind<uint8_t, Floats> narrow;
  forEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector x = hn::Mul(lanes.load(static_cast<const float*>(arguments[0]) + i),
                             lanes.load(static_cast<const float*>(arguments[1]) + i));
    const Vector size = hn::Min(hn::Abs(x), splat(program::kLargestFloat8));
    const auto raw = hn::BitCast(wide, size);
    const auto toEven = hn::Add(hn::And(hn::ShiftRight<kDroppedBits>(raw), hn::Set(wide, 1)),
                                hn::Set(wide, (1 << (kDroppedBits - 1)) - 1));
    const auto normal = hn::Sub(hn::ShiftRight<kDroppedBits>(hn::Add(raw, toEven)), hn::Set(wide, kBiasDifference));
    const auto subnormal = hn::NearestInt(hn::Mul(size, splat(1 / kLeastFloat8)));
    auto bits = hn::IfThenElse(hn::Lt(subnormal, hn::Set(wide, kLeastNormalBits)), subnormal,
                               hn::Max(normal, hn::Set(wide, kLeastNormalBits)));
    const auto negative = hn::And(hn::RebindMask(wide, hn::Lt(x, splat(0))), hn::Gt(bits, hn::Zero(wide)));
    bits = hn::Or(bits, hn::IfThenElseZero(negative, hn::Set(wide, kSignBit)));
    bits = hn::IfThenElse(hn::RebindMask(wide, hn::IsNaN(x)), hn::Set(wide, kSignBit), bits);
    hn::StoreN(hn::DemoteTo(narrow, bits), narrow, static_cast<uint8_t*>(result) + i, count - i);
  });
}

void widenFloat8(const BlockArguments& arguments, void* result, int64_t count) {
  const hn::RebindToSigned<Floats> wide;
  const hn::Rebind<uint8_t, Floats> narrow;
  forEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const auto bits = hn::PromoteTo(
        wide, hn::LoadN(narrow, static_cast<const uint8_t*>(arguments[0]) + i, std::min(kLanes, count - i)));
    const auto size = hn::And(bits, hn::Set(wide, kSignBit - 1));
    const auto normal = hn::ShiftLeft<kDroppedBits>(hn::Add(size, hn::Set(wide, kBiasDifference)));
    const auto subnormal = hn::BitCast(wide, hn::Mul(hn::ConvertTo(Floats(), size), splat(kLeastFloat8)));
    const auto number = hn::Or(hn::IfThenElse(hn::Lt(size, hn::Set(wide, kLeastNormalBits)), subnormal, normal),
                               hn::ShiftLeft<24>(hn::Xor(bits, size)));
    lanes.store(hn::IfThenElse(hn::RebindMask(Floats(), hn::Eq(bits, hn::Set(wide, kSignBit))), hn::NaN(Floats()),
                               hn::BitCast(Floats(), number)),
                static_cast<float*>(result) + i);
  });
}

BlockFunction castFunction(program::DataType from, program::DataType to) {
  using enum program::DataType;
  if (from == F32) return to == U8 || to == S8 ? floatsToBytes : nullptr;
  if (to != F32) return nullptr;
  if (from == program::kFloat8) return widenFloat8;
  return from == S32  ? integersToFloats<int32_t>
         : from == U8 ? integersToFloats<uint8_t>
         : from == S8 ? integersToFloats<int8_t>
                      : nullptr;
}

void widenHalves(const program::Half* in, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Whole().store(widen(in + i), out + i);
  for (; i < count; ++i) out[i] = in[i];
}

void narrowToHalves(const float* in, program::Half* out, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) narrow(Whole().load(in + i), out + i);
  for (; i < count; ++i) out[i] = static_cast<program::Half>(in[i]);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(castFunction);
HWY_EXPORT(widenHalves);
HWY_EXPORT(narrowToHalves);
HWY_EXPORT(quantize);

BlockFunction castFunction(program::DataType from, program::DataType to) {
  return HWY_DYNAMIC_DISPATCH(castFunction)(from, to);
}

void widenHalves(const BlockArguments& arguments, void* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widenHalves)(static_cast<const program::Half*>(arguments[0]), static_cast<float*>(result),
                                    count);
}

void narrowToHalves(const BlockArguments& arguments, void* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrowToHalves)(static_cast<const float*>(arguments[0]), static_cast<program::Half*>(result),
                                       count);
}

void quantize(const BlockArguments& arguments, void* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize)(arguments, result, count);
}

}  // namespace poprt::simd
#endif
