// Tensors that carry their element type and shape, for ModelRunner::run.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "popef/Types.hpp"
#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime {

/// The element type that a C++ type holds.
template <typename T>
constexpr popef::DataType dataTypeOf() {
  using popef::DataType;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "give any other element type in a popef::TensorInfo");
  if (std::is_same_v<T, bool>) return DataType::BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::F32 : DataType::F64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DataType::S8 : DataType::U8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DataType::S16 : DataType::U16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DataType::S32 : DataType::U32;
  return std::is_signed_v<T> ? DataType::S64 : DataType::U64;
}

/// A read-only tensor in memory that someone else owns: dense, row-major and little-endian.
struct HostTensorView {
  HostTensorView() = default;
  HostTensorView(popef::TensorInfo info, ConstTensorMemoryView memory) : info(std::move(info)), memory(memory) {}

  /// Of a vector's own elements, which are not copied.
  template <typename T>
  HostTensorView(std::vector<int64_t> shape, const std::vector<T>& values)
      : info(dataTypeOf<T>(), std::move(shape)), memory(values.data(), values.size() * sizeof(T)) {}

  popef::TensorInfo info;
  ConstTensorMemoryView memory;
};

/// An output. Copies share its memory, which outlives the runner. If the caller gave a buffer, it points there.
struct HostTensor {
  /// Throws unless the memory is what the type takes.
  static HostTensor copyOf(const HostTensorView& view);

  const std::vector<int64_t>& shape() const { return info.shape(); }

  /// Both throw unless T is the element type.
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(dataOfType(dataTypeOf<T>()));
  }
  template <typename T>
  std::vector<T> toVector() const {
    const T* first = data<T>();
    return std::vector<T>(first, first + info.numElements());
  }

  /// So that one request's output can be the next one's input.
  operator HostTensorView() const { return {info, memory.getView()}; }

  popef::TensorInfo info;
  TensorMemory memory;

 private:
  const void* dataOfType(popef::DataType type) const;
};

using InputTensors = std::unordered_map<std::string, HostTensorView>;
using OutputTensors = std::unordered_map<std::string, HostTensor>;

}  // namespace poprt::runtime
