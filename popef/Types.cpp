#include "popef/Types.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <string_view>

namespace popef {
namespace {

struct TypeFacts {
  DataType type;
  std::string_view name;
  int bits;
};

constexpr auto kTypes = std::to_array<TypeFacts>({
    {DataType::F32, "float32", 32},
    {DataType::S64, "int64", 64},
    {DataType::BOOL, "bool", 8},
    {DataType::S32, "int32", 32},
    {DataType::S16, "int16", 16},
    {DataType::S8, "int8", 8},
    {DataType::S4, "int4", 4},
    {DataType::U64, "uint64", 64},
    {DataType::U32, "uint32", 32},
    {DataType::U16, "uint16", 16},
    {DataType::U8, "uint8", 8},
    {DataType::U4, "uint4", 4},
    {DataType::S2, "int2", 2},
    {DataType::U2, "uint2", 2},
    {DataType::F64, "float64", 64},
    {DataType::F16, "float16", 16},
    {DataType::BF16, "bfloat16", 16},
    {DataType::F8E4M3FN, "float8_e4m3fn", 8},
    {DataType::F8E4M3FNUZ, "float8_e4m3fnuz", 8},
    {DataType::F8E5M2, "float8_e5m2", 8},
    {DataType::F8E5M2FNUZ, "float8_e5m2fnuz", 8},
    {DataType::F8E8M0, "float8_e8m0", 8},
    {DataType::F4E2M1, "float4_e2m1", 4},
    {DataType::STRING, "string", 64},
});

const TypeFacts& factsOf(DataType type) {
  const auto* facts = std::ranges::find(kTypes, type, &TypeFacts::type);
  if (facts == kTypes.end()) throw Error(std::format("unknown element type {}", static_cast<int>(type)));
  return *facts;
}

std::string onnxNameOf(DataType type) {
  if (type == DataType::F32) return "float";
  if (type == DataType::F64) return "double";
  std::string name = toString(type);
  std::erase(name, '_');
  return name;
}

}  // namespace

bool isKnown(DataType type) { return std::ranges::find(kTypes, type, &TypeFacts::type) != kTypes.end(); }

std::string toString(DataType type) { return std::string(factsOf(type).name); }

int sizeInBits(DataType type) { return factsOf(type).bits; }

std::int64_t TensorInfo::numElements() const {
  std::int64_t count = 1;
  for (const std::int64_t size : shape_) {
    if (size < 0) throw Error(std::format("{} has a negative dimension", toString(*this)));
    if (__builtin_mul_overflow(count, size, &count)) throw Error(std::format("{} is too large", toString(*this)));
  }
  return count;
}

std::int64_t TensorInfo::sizeInBytes() const {
  std::int64_t bits = 0;
  if (__builtin_mul_overflow(numElements(), sizeInBits(dataType_), &bits)) {
    throw Error(std::format("{} is too large", toString(*this)));
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

std::string toString(const TensorInfo& info) {
  std::string text = toString(info.dataType()) + '[';
  for (const char* separator = ""; const std::int64_t size : info.shape()) {
    text += std::exchange(separator, ",");
    text += std::to_string(size);
  }
  return text + ']';
}

std::string typeNameOf(const ValueInfo& value) {
  using enum ValueInfo::Kind;
  std::string name = std::format("tensor({})", onnxNameOf(value.dataType));
  if (value.isMap()) name = std::format("map({},{})", onnxNameOf(value.keyType), name);
  if (value.kind == SEQUENCE || value.kind == SEQUENCE_OF_MAPS) name = std::format("seq({})", name);
  return value.isOptional ? std::format("optional({})", name) : name;
}

}  // namespace popef
