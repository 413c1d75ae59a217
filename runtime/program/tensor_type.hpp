// Element types and shapes. Tensors are dense and row-major.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "popef/Types.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/program/sizes.hpp"

namespace poprt::program {

using popef::DataType;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }

  /// This part of a vector.
  template <typename T>
  std::span<const T> of(const std::vector<T>& items) const {
    return std::span(items).subspan(begin, size());
  }
};

constexpr int64_t kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 36;

int64_t product(Dimensions dimensions);

/// Refuses negative dimensions, and shapes past the limits above. Below them, no index arithmetic overflows.
void checkShape(Dimensions shape);

/// The same, as far as its fixed sizes tell.
void checkSizes(const Sizes& shape);

/// The distance in elements between neighbours along each axis.
Sizes stridesOf(const Sizes& shape);

/// By NumPy's rule. Whether open sizes can be broadcast is left to each request.
Sizes broadcastShapes(const Sizes& a, const Sizes& b);

/// For example "[1,3,224,224]".
std::string toString(Dimensions shape);

/// The functions that give numbers throw an OpenSizeError if they meet an open size.
struct TensorType {
  DataType element = DataType::F32;
  Sizes shape;

  int64_t rank() const { return std::ssize(shape); }
  Size size(int64_t axis) const { return shape.at(axis); }
  Size elements() const { return shape.product(); }
  Size elementsBefore(int64_t axis) const { return shape.part(0, axis).product(); }
  Size elementsFrom(int64_t axis) const { return shape.from(axis).product(); }

  /// In every request.
  bool hasOneElement() const { return shape.isFixed() && count() == 1; }

  int64_t count() const { return product(shape); }
  int64_t elementSize() const { return (popef::sizeInBits(element) + 7) / 8; }  // Within a program, none shares a byte.
  int64_t bytes() const { return count() * elementSize(); }

  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return shape.at(axis).number(); }

  /// The number of elements in the axes before `axis`, and in those from `axis` on.
  int64_t countBefore(int64_t axis) const { return product(Dimensions(shape).first(axis)); }
  int64_t countFrom(int64_t axis) const { return product(Dimensions(shape).subspan(axis)); }

  popef::TensorInfo info() const { return {element, shape}; }
  /// As an anchor has it, with -1 for an open size.
  popef::TensorInfo anchorInfo() const { return {element, shape.withOpenAsMinusOne()}; }
  /// As a blob of constant data has it.
  popef::TensorInfo blobInfo() const { return {popef::sizeInBits(element) < 8 ? DataType::U8 : element, shape}; }
  static TensorType from(const popef::TensorInfo& info) { return {info.dataType(), info.shape()}; }

  /// As for Sizes.
  bool operator==(const TensorType&) const = default;
};

std::string toString(const TensorType& type);

/// Refuses what checkSizes does, and unknown element types.
void checkType(const TensorType& type);

DataType dataTypeNamed(std::string_view name);

/// float16 is a way to store numbers. Kernels compute in float32, and round what they store.
using Half = _Float16;
constexpr float kLargestHalf = 65504;

/// The 8-bit float of the IPU's matrix unit, which Graphcore calls F143.
constexpr DataType kFloat8 = DataType::F8E4M3FNUZ;
constexpr float kLargestFloat8 = 240;

constexpr bool isFloat(DataType type) {
  return type == DataType::F32 || type == DataType::F16 || type == DataType::F64;
}
constexpr DataType computeType(DataType stored) { return stored == DataType::F16 ? DataType::F32 : stored; }
/// What a narrow type is cast to and from, which is all that can be done with one apart from moving it. Any other type
/// is its own.
constexpr DataType wideTypeOf(DataType type) {
  using enum DataType;
  if (type == S4 || type == S2) return S8;
  if (type == U4 || type == U2) return U8;
  return type >= BF16 ? F32 : type;
}
constexpr bool isNarrow(DataType type) { return wideTypeOf(type) != type; }
constexpr bool isInteger(DataType type) {
  return !isFloat(type) && !isNarrow(type) && type != DataType::BOOL && type != DataType::STRING;
}
constexpr bool isByte(DataType type) { return type == DataType::U8 || type == DataType::S8; }
constexpr bool isIndex(DataType type) { return type == DataType::S32 || type == DataType::S64; }

/// For a shape rule: throws unless the operand may have the wanted type.
void expectOperand(std::string_view role, const TensorType& given, const TensorType& wanted);

/// Calls `action.template operator()<T>()` with the C++ type of a computeType. A stored bool is always 0 or 1.
template <typename Action>
decltype(auto) withElementType(DataType type, const Action& action) {
  switch (type) {
    case DataType::F32: return action.template operator()<float>();
    case DataType::F64: return action.template operator()<double>();
    case DataType::BOOL: return action.template operator()<bool>();
    case DataType::S8: return action.template operator()<int8_t>();
    case DataType::S16: return action.template operator()<int16_t>();
    case DataType::S32: return action.template operator()<int32_t>();
    case DataType::S64: return action.template operator()<int64_t>();
    case DataType::U8: return action.template operator()<uint8_t>();
    case DataType::U16: return action.template operator()<uint16_t>();
    case DataType::U32: return action.template operator()<uint32_t>();
    case DataType::U64: return action.template operator()<uint64_t>();
    default: fail("element type {} can only be cast and moved", popef::toString(type));
  }
}

/// The same for any type that is not narrow.
template <typename Action>
decltype(auto) withStoredType(DataType type, const Action& action) {
  return type == DataType::F16 ? action.template operator()<Half>() : withElementType(type, action);
}

}  // namespace poprt::program
