// Plain loops for every type. The float32 operations that models spend time in have vector versions in simd/.
#include "runtime/cpu/kernels/block_functions.hpp"

#include <cmath>
#include <concepts>
#include <limits>

#include "runtime/cpu/kernels/strided.hpp"
#include "runtime/cpu/simd/quantized.hpp"
#include "runtime/cpu/simd/simd.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::kernels {
namespace {

using program::Opcode;

/// Turns a lambda on elements of the given types into a BlockFunction.
template <typename... Arguments, typename Operation>
BlockFunction over(Operation /*operation*/) {
  return [](const BlockArguments& arguments, void* result, int64_t count) {
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      const BlockArguments arrays = arguments;  // A local copy cannot alias the result, so the loop vectorises.
      auto* out = static_cast<std::invoke_result_t<Operation, Arguments...>*>(result);
      for (int64_t i = 0; i < count; ++i) out[i] = Operation()(static_cast<const Arguments*>(arrays[kIndex])[i]...);
    }(std::index_sequence_for<Arguments...>());
  };
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    // C++ and ONNX both leave values out of range undefined. Here they saturate, and NaN becomes 0.
    using Wide = std::conditional_t<sizeof(To) < sizeof(int32_t), int32_t, To>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  }
}

/// The two integer divisions that would trap are by 0 and of the lowest value by -1.
template <std::integral T>
T divide(T a, T b) {
  if (b == 0) fail("integer division by zero");
  return static_cast<T>(std::cmp_equal(b, -1) ? -a : a / b);
}

template <std::integral T>
T power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) return divide<T>(1, base) == 0 ? 0 : (exponent % 2 == 0 ? 1 : base);
  T result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

template <std::integral T>
bool isShift(T distance) {
  return std::cmp_greater_equal(distance, 0) && std::cmp_less(distance, 8 * sizeof(T));
}

template <std::floating_point T>
BlockFunction functionOfKind(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs: return over<T>([](T x) { return std::abs(x); });
    case Opcode::kIsNan: return over<T>([](T x) { return std::isnan(x); });
    case Opcode::kFloor: return over<T>([](T x) { return std::floor(x); });
    case Opcode::kCeil: return over<T>([](T x) { return std::ceil(x); });
    case Opcode::kRound: return over<T>([](T x) { return std::nearbyint(x); });
    case Opcode::kSqrt: return over<T>([](T x) { return std::sqrt(x); });
    case Opcode::kExp: return over<T>([](T x) { return std::exp(x); });
    case Opcode::kLog: return over<T>([](T x) { return std::log(x); });
    case Opcode::kLog1p: return over<T>([](T x) { return std::log1p(x); });
    case Opcode::kSin: return over<T>([](T x) { return std::sin(x); });
    case Opcode::kCos: return over<T>([](T x) { return std::cos(x); });
    case Opcode::kTanh: return over<T>([](T x) { return std::tanh(x); });
    case Opcode::kTan: return over<T>([](T x) { return std::tan(x); });
    case Opcode::kAsin: return over<T>([](T x) { return std::asin(x); });
    case Opcode::kAcos: return over<T>([](T x) { return std::acos(x); });
    case Opcode::kAtan: return over<T>([](T x) { return std::atan(x); });
    case Opcode::kSinh: return over<T>([](T x) { return std::sinh(x); });
    case Opcode::kCosh: return over<T>([](T x) { return std::cosh(x); });
    case Opcode::kAsinh: return over<T>([](T x) { return std::asinh(x); });
    case Opcode::kAcosh: return over<T>([](T x) { return std::acosh(x); });
    case Opcode::kAtanh: return over<T>([](T x) { return std::atanh(x); });
    case Opcode::kErf: return over<T>([](T x) { return std::erf(x); });
    case Opcode::kSigmoid: return over<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case Opcode::kGelu: return over<T>([](T x) { return x / 2 * std::erfc(-x / std::sqrt(T{2})); });
    case Opcode::kDivide: return over<T, T>([](T a, T b) { return a / b; });
    case Opcode::kRemainder: return over<T, T>([](T a, T b) { return std::fmod(a, b); });
    case Opcode::kPower: return over<T, T>([](T a, T b) { return std::pow(a, b); });
    default: return nullptr;
  }
}

template <std::integral T>
BlockFunction functionOfKind(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs: return over<T>([](T x) -> T { return std::cmp_less(x, 0) ? -x : x; });
    case Opcode::kDivide: return over<T, T>([](T a, T b) { return divide(a, b); });
    case Opcode::kRemainder:
      return over<T, T>([](T a, T b) -> T { return std::cmp_greater_equal(a, 0) && a < b ? a : a - divide(a, b) * b; });
    case Opcode::kPower: return over<T, T>([](T a, T b) { return power(a, b); });
    case Opcode::kNot: return over<T>([](T x) -> T { return ~x; });
    case Opcode::kAnd: return over<T, T>([](T a, T b) -> T { return a & b; });
    case Opcode::kOr: return over<T, T>([](T a, T b) -> T { return a | b; });
    case Opcode::kXor: return over<T, T>([](T a, T b) -> T { return a ^ b; });
    case Opcode::kShiftLeft: return over<T, T>([](T a, T b) -> T { return isShift(b) ? a << b : 0; });
    case Opcode::kShiftRight: return over<T, T>([](T a, T b) -> T { return isShift(b) ? a >> b : 0; });
    case Opcode::kWrapIndex: return over<T, T>([](T index, T size) { return static_cast<T>(wrapIndex(index, size)); });
    default: return nullptr;
  }
}

template <typename T>
BlockFunction functionOfType(Opcode opcode) {
  // `a != a` is true of NaN alone.
  // NOLINTBEGIN(misc-redundant-expression)
  switch (opcode) {
    case Opcode::kNegate: return over<T>([](T x) -> T { return -x; });
    case Opcode::kSign: return over<T>([](T x) -> T { return x > 0 ? 1 : (x == 0 || x != x ? x : -1); });
    case Opcode::kAdd: return over<T, T>([](T a, T b) -> T { return a + b; });
    case Opcode::kSubtract: return over<T, T>([](T a, T b) -> T { return a - b; });
    case Opcode::kMultiply: return over<T, T>([](T a, T b) -> T { return a * b; });
    case Opcode::kMin: return over<T, T>([](T a, T b) { return a < b || a != a ? a : b; });
    case Opcode::kMax: return over<T, T>([](T a, T b) { return a > b || a != a ? a : b; });
    case Opcode::kLess: return over<T, T>([](T a, T b) { return a < b; });
    case Opcode::kLessOrEqual: return over<T, T>([](T a, T b) { return a <= b; });
    default: return functionOfKind<T>(opcode);
  }
  // NOLINTEND(misc-redundant-expression)
}

template <>
BlockFunction functionOfType<bool>(Opcode opcode) {
  switch (opcode) {
    case Opcode::kNot: return over<bool>([](bool x) { return !x; });
    case Opcode::kAnd: return over<bool, bool>([](bool a, bool b) { return a && b; });
    case Opcode::kOr: return over<bool, bool>([](bool a, bool b) { return a || b; });
    case Opcode::kXor: return over<bool, bool>([](bool a, bool b) { return a != b; });
    default: return nullptr;
  }
}

/// By masks, since a branch on data is mispredicted half of the time, and keeps the loop from being vectorised.
template <typename Bits>
BlockFunction selection() {
  return over<uint8_t, Bits, Bits>(
      [](uint8_t condition, Bits a, Bits b) -> Bits { return b ^ ((a ^ b) & -static_cast<Bits>(condition)); });
}

template <program::DataType kType, typename Wide, typename Bits = uint8_t>
BlockFunction narrowCast(bool encodes) {
  return encodes ? over<Wide>([](Wide x) { return static_cast<Bits>(program::encodeNarrow(kType, x)); })
                 : over<Bits>([](Bits bits) { return static_cast<Wide>(program::decodeNarrow(kType, bits)); });
}

BlockFunction narrowCast(program::DataType type, bool encodes) {
  using enum program::DataType;
  switch (type) {
    case BF16: return narrowCast<BF16, float, uint16_t>(encodes);
    case F8E4M3FN: return narrowCast<F8E4M3FN, float>(encodes);
    case F8E4M3FNUZ: return narrowCast<F8E4M3FNUZ, float>(encodes);
    case F8E5M2: return narrowCast<F8E5M2, float>(encodes);
    case F8E5M2FNUZ: return narrowCast<F8E5M2FNUZ, float>(encodes);
    case F8E8M0: return narrowCast<F8E8M0, float>(encodes);
    case F4E2M1: return narrowCast<F4E2M1, float>(encodes);
    case S4: return narrowCast<S4, int8_t>(encodes);
    case S2: return narrowCast<S2, int8_t>(encodes);
    case U4: return narrowCast<U4, uint8_t>(encodes);
    default: return narrowCast<U2, uint8_t>(encodes);
  }
}

}  // namespace

BlockFunction blockFunction(const program::Instruction& instruction, program::DataType type) {
  if (instruction.opcode == Opcode::kCast) {
    if (const BlockFunction vectorised = simd::castFunction(type, instruction.castTo)) return vectorised;
    if (program::isNarrow(type)) return narrowCast(type, false);
    if (program::isNarrow(instruction.castTo)) return narrowCast(instruction.castTo, true);
  }
  if (instruction.opcode == Opcode::kQuantize) return simd::quantize;
  if (instruction.opcode == Opcode::kToLevels) return simd::toLevels;
  if (type == program::DataType::F32) {
    if (const BlockFunction vectorised = simd::floatFunction(instruction.opcode)) return vectorised;
  }
  const BlockFunction function = program::withElementType(type, [&]<typename T>() {
    switch (instruction.opcode) {
      case Opcode::kCast:
        return program::withElementType(instruction.castTo,
                                        []<typename To>() { return over<T>([](T x) { return convert<To>(x); }); });
      case Opcode::kEqual: return over<T, T>([](T a, T b) { return a == b; });
      case Opcode::kSelect: return withElementSize(sizeof(T), []<typename Bits>() { return selection<Bits>(); });
      default: return functionOfType<T>(instruction.opcode);
    }
  });
  if (function == nullptr) fail("{} has no kernel for {}", nameOf(instruction.opcode), popef::toString(type));
  return function;
}

}  // namespace poprt::kernels
