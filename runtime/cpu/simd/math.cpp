// Elementwise functions, and the row normalisations that are built on them.
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/math.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

/// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// e^x = 2^n e^r with |r| <= ln(2) / 2. Unlike Highway's, it is right for infinities and NaN, which masks produce.
HWY_INLINE Vector exp(Vector x) {
  // Lanes that underflow are set aside first, because making a subnormal number is slow on some CPUs.
  const auto vanishes = hn::Lt(x, splat(-104.0F));
  x = hn::Min(splat(89.0F), hn::IfThenZeroElse(vanishes, x));
  const hn::RebindToSigned<Floats> integers;
  const Vector roundingShift = splat(0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), roundingShift);
  const Vector n = hn::Sub(shifted, roundingShift);
  constexpr float kLn2High = 355.0F / 512;  // Short enough that its product with n is exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Vector series = polynomial(r, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);

  // 2^n is applied in two halves, since it need not be a float itself.
  const auto exponent = hn::Sub(hn::BitCast(integers, shifted), hn::BitCast(integers, roundingShift));
  const auto half = hn::ShiftRight<1>(exponent);
  const auto bias = hn::Set(integers, 127);
  const Vector firstHalf = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(half, bias)));
  const Vector secondHalf = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(hn::Sub(exponent, half), bias)));
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::Mul(series, firstHalf), secondHalf));
}

/// For x >= 0, to within 1.5e-7: Abramowitz and Stegun, formula 7.1.26.
HWY_INLINE Vector erfc(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(x, splat(0.3275911F), splat(1)));
  const Vector series = polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return hn::Mul(hn::Mul(series, t), exp(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Vector erf(Vector x) {
  // Near zero, 1 - erfc would cancel, and the Taylor series takes over.
  const Vector series = polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  const Vector near = hn::Mul(hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  const Vector far = hn::CopySignToAbs(hn::Sub(splat(1), erfc(hn::Abs(x))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), near, far);
}

/// 2^x to within 2e-7 of itself, for x that is NaN or at most 0. Below 2^-126 it may give 0.
HWY_INLINE Vector exp2OfNegative(Vector x) {
  x = hn::Max(splat(-127), x);
  const Vector roundingShift = splat(0x1.8p23F + 127);  // Adding it leaves the biased exponent in the low bits.
  const Vector shifted = hn::Add(x, roundingShift);
  const Vector fraction = hn::Sub(x, hn::Sub(shifted, roundingShift));
  const Vector power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), shifted)));
  return hn::Mul(power,
                 polynomial(fraction, 1.0F, 0.693146978F, 0.240222419F, 0.055507338F, 0.00967152224F, 0.00132647424F));
}

/// The polynomial is a minimax fit to log2 of the normal distribution's tail, and is 2e-7 off in the result.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector exponent = polynomial(size, -0.999999548F, -1.15112884F, -0.459014086F, -0.0530702694F, 0.00785376335F,
                                     -0.000699149973F, 2.50322452e-05F);
  const Vector tail = hn::IfThenElseZero(hn::Lt(size, splat(8)), exp2OfNegative(exponent));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp2OfNegative(hn::Mul(hn::Abs(x), splat(-std::numbers::log2e_v<float>)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(splat(1), small));
}

/// Its chain of operations is shorter than Highway's, and a recurrent layer waits for two of them in each step.
HWY_INLINE Vector tanh(Vector x) {
  // Near zero, 1 - small would cancel, and the Taylor series takes over.
  const Vector series = polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835,
                                   -1382.0F / 155925, 21844.0F / 6081075);
  const Vector small = exp2OfNegative(hn::Mul(hn::Abs(x), splat(-2 * std::numbers::log2e_v<float>)));
  const Vector far = hn::CopySignToAbs(hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), hn::Mul(x, series), far);
}

HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector add(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector subtract(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector multiply(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector divide(Vector a, Vector b) { return hn::Div(a, b); }

template <Vector (*kFunction)(Vector)>
void unary(const BlockArguments& arguments, void* result, int64_t count) {
  const auto* in = static_cast<const float*>(arguments[0]);
  auto* out = static_cast<float*>(result);
  forEachVector(count, [=](int64_t i, auto lanes) HWY_ATTR { lanes.store(kFunction(lanes.load(in + i)), out + i); });
}

template <Vector (*kFunction)(Vector, Vector)>
void binary(const BlockArguments& arguments, void* result, int64_t count) {
  const auto* a = static_cast<const float*>(arguments[0]);
  const auto* b = static_cast<const float*>(arguments[1]);
  auto* out = static_cast<float*>(result);
  forEachVector(count, [=](int64_t i, auto lanes)
                           HWY_ATTR { lanes.store(kFunction(lanes.load(a + i), lanes.load(b + i)), out + i); });
}

/// Sums `term(index, lanes)` over a row. Long rows go in stretches, which bounds the rounding error.
template <typename Term>
HWY_INLINE float sumOver(int64_t length, const Term& term) {
  constexpr int64_t kStretch = 2048;
  double total = 0;
  for (int64_t start = 0; start < length; start += kStretch) {
    Vector sums = splat(0);
    forEachVector(std::min(kStretch, length - start), [&](int64_t i, auto lanes) HWY_ATTR {
      sums = hn::Add(sums, lanes.keep(term(start + i, lanes), splat(0)));
    });
    total += hn::ReduceSum(Floats(), sums);
  }
  return static_cast<float>(total);
}

BlockFunction floatFunction(program::Opcode opcode) {
  using enum program::Opcode;
  switch (opcode) {
    case kRoundToHalf: return unary<roundToHalf>;
    case kRound: return unary<round>;
    case kFloor: return unary<floor>;
    case kSqrt: return unary<sqrt>;
    case kExp: return unary<exp>;
    case kTanh: return unary<tanh>;
    case kErf: return unary<erf>;
    case kSigmoid: return unary<sigmoid>;
    case kGelu: return unary<gelu>;
    case kAdd: return binary<add>;
    case kSubtract: return binary<subtract>;
    case kMultiply: return binary<multiply>;
    case kDivide: return binary<divide>;
    case kMin: return binary<minimum>;
    case kMax: return binary<maximum>;
    default: return nullptr;
  }
}

SoftmaxTotal softmax(const Row& row, const SoftmaxOptions& options) {
  const float* in = row.in;
  const float* mask = options.mask;
  float* out = row.out;
  const Vector scale = splat(options.scale);

  Vector largest = splat(-std::numeric_limits<float>::infinity());
  forEachVector(row.length, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector score = hn::Mul(lanes.load(in + i), scale);
    if (mask != nullptr) score = hn::Add(score, lanes.load(mask + i));
    lanes.store(score, out + i);
    largest = hn::Max(largest, lanes.keep(score, largest));
  });
  largest = hn::MaxOfLanes(Floats(), largest);

  const bool stable = options.stable;

  const float sum = sumOver(row.length, [=](int64_t i, auto lanes) HWY_ATTR {
    const Vector score = lanes.load(out + i);
    const Vector weight =
        stable ? exp2OfNegative(hn::Mul(hn::Sub(score, largest), splat(std::numbers::log2e_v<float>))) : exp(score);
    lanes.store(weight, out + i);
    return weight;
  });
  const SoftmaxTotal total{stable ? hn::GetLane(largest) : 0, sum};
  if (options.nanToZero && (std::isnan(sum) || sum == 0)) {
    std::fill_n(out, row.length, 0.0F);
    return total;
  }
  const Vector factor = splat(1 / sum);
  forEachVector(row.length,
                [=](int64_t i, auto lanes) HWY_ATTR { lanes.store(hn::Mul(lanes.load(out + i), factor), out + i); });
  return total;
}

void layerNorm(const Row& row, const float* scale, const float* bias, float epsilon, bool centres) {
  const float* in = row.in;
  float* out = row.out;
  const auto length = static_cast<float>(row.length);
  const Vector mean = splat(
      centres ? sumOver(row.length, [=](int64_t i, auto lanes) HWY_ATTR { return lanes.load(in + i); }) / length : 0);
  const float squares = sumOver(row.length, [=](int64_t i, auto lanes) HWY_ATTR {
    const Vector centred = hn::Sub(lanes.load(in + i), mean);
    return hn::Mul(centred, centred);
  });
  const Vector factor = splat(1 / std::sqrt(squares / length + epsilon));
  forEachVector(row.length, [=](int64_t i, auto lanes) HWY_ATTR {
    const Vector normalised = hn::Mul(hn::Sub(lanes.load(in + i), mean), factor);
    lanes.store(hn::MulAdd(normalised, lanes.load(scale + i), lanes.load(bias + i)), out + i);
  });
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(floatFunction);
HWY_EXPORT(softmax);
HWY_EXPORT(layerNorm);

BlockFunction floatFunction(program::Opcode opcode) { return HWY_DYNAMIC_DISPATCH(floatFunction)(opcode); }

SoftmaxTotal softmax(const Row& row, const SoftmaxOptions& options) {
  return HWY_DYNAMIC_DISPATCH(softmax)(row, options);
}

void layerNorm(const Row& row, const float* scale, const float* bias, float epsilon, bool centres) {
  HWY_DYNAMIC_DISPATCH(layerNorm)(row, scale, bias, epsilon, centres);
}

}  // namespace poprt::simd
#endif
