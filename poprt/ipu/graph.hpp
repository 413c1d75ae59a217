// Variables on tiles, and the vertices that work on them. docs/tiles.md has a guide.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "popef/Types.hpp"
#include "poprt/error.hpp"

namespace poprt::ipu {

namespace detail {
struct Access;
struct GraphState;
struct TensorState;
struct VertexState;
}  // namespace detail

using Type = popef::DataType;

// NOLINTBEGIN(readability-identifier-naming): Poplar's names.
inline constexpr Type BOOL = Type::BOOL;
inline constexpr Type SIGNED_CHAR = Type::S8;
inline constexpr Type UNSIGNED_CHAR = Type::U8;
inline constexpr Type SHORT = Type::S16;
inline constexpr Type UNSIGNED_SHORT = Type::U16;
inline constexpr Type INT = Type::S32;
inline constexpr Type UNSIGNED_INT = Type::U32;
inline constexpr Type LONGLONG = Type::S64;
inline constexpr Type UNSIGNED_LONGLONG = Type::U64;
inline constexpr Type HALF = Type::F16;  ///< The host and vertices see its bits, as std::uint16_t.
inline constexpr Type FLOAT = Type::F32;
// NOLINTEND(readability-identifier-naming)

/// The element type that a C++ type stands for.
template <typename T>
constexpr Type equivalentDeviceType() {
  static_assert(std::is_integral_v<T> || std::is_same_v<T, float>, "a tile holds integers, bools and floats");
  if (std::is_same_v<T, bool>) return BOOL;
  if (std::is_same_v<T, float>) return FLOAT;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? SIGNED_CHAR : UNSIGNED_CHAR;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? SHORT : UNSIGNED_SHORT;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? INT : UNSIGNED_INT;
  return std::is_signed_v<T> ? LONGLONG : UNSIGNED_LONGLONG;
}

namespace detail {

/// Elements on their way from the host.
struct Values {
  template <typename T>
  explicit Values(const std::vector<T>& values) : type(equivalentDeviceType<T>()) {
    for (const T value : values) bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  Type type;
  std::string bytes;
};

}  // namespace detail

/// A list of sizes. In braces, they may be of any integer types.
class Shape {
 public:
  struct Size {
    template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
    Size(Integer size) : value(static_cast<std::int64_t>(size)) {}
    std::int64_t value;
  };

  Shape(std::initializer_list<Size> list) {
    for (const Size size : list) sizes.push_back(size.value);
  }
  Shape(const std::vector<std::size_t>& list) : sizes(list.begin(), list.end()) {}

  std::vector<std::int64_t> sizes;
};

/// One IPU or several. The tiles of each further one follow those of the one before.
class Target {
 public:
  /// "ipu2" or "ipu21", and from 1 to 64 IPUs.
  static Target fromName(const std::string& name, unsigned numIpus = 1);

  const std::string& getName() const { return name_; }
  unsigned getNumIPUs() const { return numIpus_; }
  unsigned getTilesPerIPU() const;
  unsigned getNumTiles() const { return numIpus_ * getTilesPerIPU(); }
  std::size_t getBytesPerTile() const;
  double getTileClockFrequency() const;

 private:
  Target() = default;

  std::string name_;
  unsigned numIpus_ = 1;
};

/// Some elements of one variable, with a shape. Indexing and slicing copy no data, and throw when out of range.
class Tensor {
 public:
  /// Refers to nothing until another is assigned to it.
  Tensor() = default;

  Type elementType() const;
  std::vector<std::size_t> shape() const;
  unsigned rank() const;
  std::size_t dim(unsigned dimension) const;
  std::size_t numElements() const;

  Tensor operator[](std::size_t index) const;
  Tensor slice(std::size_t begin, std::size_t end, unsigned dimension = 0) const;
  Tensor reshape(const Shape& shape) const;
  Tensor flatten() const;
  /// The whole tensor `count` times, along a new first dimension. It can be read but not written.
  Tensor repeated(std::size_t count) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::TensorState> state_;
};

/// Neighbouring elements in a tile's memory.
template <typename T>
class Span {
 public:
  Span(T* data, std::size_t size) : data_(data), size_(size) {}

  std::size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) const {
    if (index >= size_) throw Error("a vertex uses element " + std::to_string(index) + " of " + std::to_string(size_));
    return data_[index];
  }

 private:
  T* data_;
  std::size_t size_;
};

/// All that a vertex sees while it runs.
class Vertex {
 public:
  explicit Vertex(detail::VertexState& state) : state_(&state) {}

  unsigned tile() const;
  template <typename T>
  Span<const T> input(std::size_t index = 0) const {
    const Span<std::byte> bytes = operand(false, index, equivalentDeviceType<T>());
    return {reinterpret_cast<const T*>(bytes.begin()), bytes.size() / sizeof(T)};
  }
  /// It starts with the tensor's values, or with zeros if it has none.
  template <typename T>
  Span<T> output(std::size_t index = 0) const {
    const Span<std::byte> bytes = operand(true, index, equivalentDeviceType<T>());
    return {reinterpret_cast<T*>(bytes.begin()), bytes.size() / sizeof(T)};
  }

 private:
  Span<std::byte> operand(bool isOutput, std::size_t index, Type type) const;

  detail::VertexState* state_;
};

/// Vertices that run at once. None sees what another writes, and no two may write the same element.
class ComputeSet {
 public:
  ComputeSet() = default;

 private:
  friend struct detail::Access;
  std::uint64_t graph_ = 0;
  std::size_t index_ = 0;
};

/// A mistake throws poprt::Error, here or when an Engine is made. One thread at a time may use a Graph.
class Graph {
 public:
  explicit Graph(const Target& target);
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  const Target& getTarget() const;

  /// Each element needs a tile. Reading one that has never been written is an error.
  Tensor addVariable(Type type, const Shape& shape, const std::string& name = "");
  /// The latest call for an element wins.
  void setTileMapping(const Tensor& tensor, unsigned tile);

  /// One value for each element.
  template <typename T>
  void setInitialValue(const Tensor& tensor, const std::vector<T>& values) {
    initialise(tensor, detail::Values(values));
  }
  template <typename T>
  void setInitialValue(const Tensor& tensor, std::initializer_list<T> values) {
    setInitialValue(tensor, std::vector<T>(values));
  }
  /// The same value for all.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  void setInitialValue(const Tensor& tensor, T value) {
    setInitialValue(tensor, std::vector<T>(tensor.numElements(), value));
  }

  ComputeSet addComputeSet(const std::string& name = "");
  /// All of its inputs and outputs must be mapped to its tile; program::Copy brings data from others. `cycles` is
  /// your estimate of its work, to which the cost of launching it is added.
  void addVertex(const ComputeSet& computeSet, unsigned tile, const std::vector<Tensor>& inputs,
                 const std::vector<Tensor>& outputs, std::function<void(const Vertex&)> body, std::uint32_t cycles = 0);

 private:
  friend struct detail::Access;
  void initialise(const Tensor& tensor, detail::Values values);

  std::unique_ptr<detail::GraphState> state_;
};

}  // namespace poprt::ipu
