#include "runtime/program/narrow_types.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace poprt::program {
namespace {

using enum DataType;

struct FloatFormat {
  int signBit;
  int mantissaBits;
  int bias;
  int largest;   // The bits of the largest finite number,
  int overflow;  // of what is past that,
  int nan;       // and of NaN. Where that is the sign alone, there is no negative zero.
};

FloatFormat formatOf(DataType type) {
  switch (type) {
    case F8E4M3FN: return {0x80, 3, 7, 0x7e, 0x7f, 0x7f};
    case F8E4M3FNUZ: return {0x80, 3, 8, 0x7f, 0x80, 0x80};
    case F8E5M2: return {0x80, 2, 15, 0x7b, 0x7c, 0x7e};
    case F8E5M2FNUZ: return {0x80, 2, 16, 0x7f, 0x80, 0x80};
    default: return {0x8, 1, 1, 0x7, 0x7, 0x8};
  }
}

int maskOf(DataType type) { return (1 << popef::sizeInBits(type)) - 1; }

uint16_t encodeFloat(const FloatFormat& format, float number) {
  const int sign = std::signbit(number) ? format.signBit : 0;
  if (std::isnan(number)) return sign | format.nan;
  if (std::isinf(number)) return sign | format.overflow;
  const int exponent = std::max(number == 0 ? INT32_MIN : std::ilogb(number), 1 - format.bias);
  // The mantissa's leading 1, or a carry out of it, adds itself to the exponent.
  const auto mantissa = static_cast<int>(std::nearbyint(std::ldexp(std::abs(number), format.mantissaBits - exponent)));
  const int bits = ((exponent + format.bias - 1) << format.mantissaBits) + mantissa;
  if (bits == 0 && format.nan == 0x80) return 0;
  return sign | (bits > format.largest ? format.overflow : bits);
}

float decodeFloat(const FloatFormat& format, int bits) {
  if (bits == 0x80 && format.nan == 0x80) return NAN;
  const int magnitude = bits & (format.signBit - 1);
  const int exponent = std::max(magnitude >> format.mantissaBits, 1);
  const int mantissa = magnitude - ((exponent - 1) << format.mantissaBits);
  float number = std::ldexp(static_cast<float>(mantissa), exponent - format.bias - format.mantissaBits);
  if (magnitude > format.largest)
    number = magnitude == format.overflow && format.overflow != format.nan ? INFINITY : NAN;
  return (bits & format.signBit) != 0 ? -number : number;
}

}  // namespace

uint16_t encodeNarrow(DataType type, float number) {
  const auto bits = std::bit_cast<uint32_t>(number);
  if (type == BF16) return std::isnan(number) ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  if (type == F8E8M0) return (bits >> 23) & 0xff;
  return wideTypeOf(type) == F32 ? encodeFloat(formatOf(type), number) : static_cast<int>(number) & maskOf(type);
}

float decodeNarrow(DataType type, uint16_t bits) {
  if (type == BF16) return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  if (type == F8E8M0) return bits == 0xff ? NAN : std::ldexp(1.0F, bits - 127);
  if (wideTypeOf(type) == F32) return decodeFloat(formatOf(type), bits);
  return static_cast<float>(wideTypeOf(type) == S8 && bits > maskOf(type) / 2 ? bits - maskOf(type) - 1 : bits);
}

float largestOf(DataType type) {
  if (wideTypeOf(type) != F32) return static_cast<float>(maskOf(type) >> (wideTypeOf(type) == S8 ? 1 : 0));
  return decodeNarrow(type, type == BF16 ? 0x7f7f : type == F8E8M0 ? 0xfe : formatOf(type).largest);
}

float lowestOf(DataType type) {
  if (wideTypeOf(type) == U8 || type == F8E8M0) return decodeNarrow(type, 0);
  return -largestOf(type) - (wideTypeOf(type) == S8 ? 1.0F : 0.0F);
}

void unpackElements(const TensorType& type, const void* from, std::byte* to) {
  const auto* packed = static_cast<const std::byte*>(from);
  const int bits = popef::sizeInBits(type.element);
  if (type.element == BOOL) {
    std::transform(packed, packed + type.count(), to, [](std::byte value) { return std::min(value, std::byte{1}); });
  } else if (bits >= 8) {
    std::copy_n(packed, type.bytes(), to);
  } else {
    const auto mask = static_cast<std::byte>(maskOf(type.element));
    for (int64_t bit = 0, end = type.count() * bits; bit < end; bit += bits)
      *to++ = (packed[bit / 8] >> bit % 8) & mask;
  }
}

void packElements(const TensorType& type, const std::byte* from, void* to) {
  auto* packed = static_cast<std::byte*>(to);
  const int bits = popef::sizeInBits(type.element);
  if (bits >= 8) {
    std::copy_n(from, type.bytes(), packed);
    return;
  }
  std::fill_n(packed, type.info().sizeInBytes(), std::byte{0});
  for (int64_t bit = 0, end = type.count() * bits; bit < end; bit += bits) packed[bit / 8] |= *from++ << bit % 8;
}

}  // namespace poprt::program
