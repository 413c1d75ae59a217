// What the vector loops share. Highway includes it once for each target, hence the toggling guard.
#if defined(POPRT_SIMD_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef POPRT_SIMD_VECTORS_INL
#undef POPRT_SIMD_VECTORS_INL
#else
#define POPRT_SIMD_VECTORS_INL
#endif

#include <hwy/highway.h>

#include "runtime/cpu/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }

// A loop's body is written once against these two, and compiled for whole vectors and for the remainder.

struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreU(value, Floats(), to); }
  HWY_INLINE Vector keep(Vector value, Vector /*elsewhere*/) const { return value; }

  // For other elements, as many as there are floats.
  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* from) const {
    return hn::LoadU(tag, from);
  }
  template <typename Tag>
  HWY_INLINE void store(Tag tag, hn::Vec<Tag> value, hn::TFromD<Tag>* to) const {
    hn::StoreU(value, tag, to);
  }
};

struct Partial {
  std::size_t count;

  HWY_INLINE Vector load(const float* from) const { return hn::LoadN(Floats(), from, count); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreN(value, Floats(), to, count); }
  HWY_INLINE Vector keep(Vector value, Vector elsewhere) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), value, elsewhere);
  }

  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* from) const {
    return hn::LoadN(tag, from, count);
  }
  template <typename Tag>
  HWY_INLINE void store(Tag tag, hn::Vec<Tag> value, hn::TFromD<Tag>* to) const {
    hn::StoreN(value, tag, to, count);
  }
};

/// Of bytes or floats.
template <typename Element, typename Lanes>
HWY_INLINE Vector loadAsFloats(const Element* from, Lanes lanes) {
  if constexpr (std::is_same_v<Element, float>) {
    return lanes.load(from);
  } else {
    return hn::ConvertTo(Floats(),
                         hn::PromoteTo(hn::RebindToSigned<Floats>(), lanes.load(hn::Rebind<Element, Floats>(), from)));
  }
}

/// Calls `body(index, lanes)` for each vector of an array, where `lanes` is Whole or Partial.
template <typename Body>
HWY_INLINE void forEachVector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole());
  if (index < count) body(index, Partial{static_cast<std::size_t>(count - index)});
}

// x86 gives the second argument of Min and Max when either is NaN. These rely on that to let NaN through.

HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) { return hn::Min(high, hn::Max(low, x)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(a), a, hn::Min(a, b)); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b)); }

using Halves = hn::Rebind<hwy::float16_t, Floats>;

// Highway's own conversions do not promise infinities and NaN without F16C, so there the compiler's take their place.
#if HWY_TARGET == HWY_SSE2
HWY_INLINE Vector widen(const program::Half* from) {
  return hn::Dup128VecFromValues(Floats(), from[0], from[1], from[2], from[3]);
}
HWY_INLINE void narrow(Vector x, program::Half* to) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = static_cast<program::Half>(hn::ExtractLane(x, lane));
}
HWY_INLINE Vector roundToHalf(Vector x) {
  std::array<program::Half, kLanes> halves;
  narrow(x, halves.data());
  return widen(halves.data());
}
#else
HWY_INLINE Vector widen(const program::Half* from) {
  return hn::PromoteTo(Floats(), hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
}
HWY_INLINE void narrow(Vector x, program::Half* to) {
  hn::StoreU(hn::DemoteTo(Halves(), x), Halves(), reinterpret_cast<hwy::float16_t*>(to));
}
HWY_INLINE Vector roundToHalf(Vector x) { return hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), x)); }
#endif

/// Applies the epilogue to the sums at a column and an offset of the result.
template <typename Lanes>
HWY_INLINE Vector finish(Vector sums, const Epilogue& epilogue, int64_t column, int64_t offset, Lanes lanes) {
  if (epilogue.bias != nullptr) sums = hn::Add(sums, lanes.load(epilogue.bias + column));
  if (epilogue.residual != nullptr) sums = hn::Add(sums, lanes.load(epilogue.residual + offset));
  sums = clamp(sums, splat(epilogue.low), splat(epilogue.high));
  return epilogue.roundToHalf ? roundToHalf(sums) : sums;
}

}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
