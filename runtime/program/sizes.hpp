// A list of sizes, such as a tensor's shape.
#pragma once

#include <concepts>
#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

#include "runtime/program/size.hpp"

namespace poprt::program {

/// Numbers for each axis: a fixed shape, a permutation, strides.
using Shape = std::vector<int64_t>;
using Dimensions = std::span<const int64_t>;

/// Sizes that may be open. It has two faces. To kernels, the simulator and whatever else knows only numbers, it reads
/// as a Shape, and throws an OpenSizeError where it has no number to give. The rest use `at` and what follows it.
class Sizes {
 public:
  Sizes() = default;
  Sizes(Shape numbers) : numbers_(std::move(numbers)) {}
  Sizes(std::initializer_list<Size> sizes);
  Sizes(int64_t count, const Size& each);
  template <std::input_iterator Iterator>
  Sizes(Iterator first, Iterator last) : numbers_(first, last) {}

  std::size_t size() const { return numbers_.size(); }
  bool empty() const { return numbers_.empty(); }
  bool isFixed() const { return open_.empty(); }

  // As numbers.

  const Shape& numbers() const {
    for (const Size& size : open_) size.number();
    return numbers_;
  }
  operator const Shape&() const { return numbers(); }
  Shape::const_iterator begin() const { return numbers().begin(); }
  Shape::const_iterator end() const { return numbers_.end(); }
  const int64_t* data() const { return numbers().data(); }
  int64_t operator[](std::size_t axis) const {
    return isFixed() ? numbers_[axis] : at(static_cast<int64_t>(axis)).number();
  }
  int64_t back() const { return (*this)[size() - 1]; }

  // As sizes. A negative axis counts from the end.

  Size at(int64_t axis) const {
    const std::size_t position = positionOf(axis);
    return isFixed() || open_.at(position).isFixed() ? numbers_.at(position) : open_[position];
  }
  void set(int64_t axis, const Size& size);
  void push_back(const Size& size) { insert(std::ssize(numbers_), size); }  // NOLINT(readability-identifier-naming)
  void insert(int64_t axis, const Size& size);
  void erase(int64_t axis);
  void append(const Sizes& more);

  /// The axes from `begin` to before `end`.
  Sizes part(int64_t begin, int64_t end) const;
  Sizes from(int64_t begin) const { return part(begin, std::ssize(numbers_)); }

  /// These axes, in this order.
  Sizes select(Dimensions axes) const;

  Size product() const;

  /// With -1 for each open size.
  const Shape& withOpenAsMinusOne() const { return numbers_; }

  /// Whether they are proven to be the same. So `!=` says only that they may differ.
  friend bool operator==(const Sizes& a, const Sizes& b) {
    return a.numbers_ == b.numbers_ && ((a.isFixed() && b.isFixed()) || a.hasOpenSizesOf(b));
  }

 private:
  std::size_t positionOf(int64_t axis) const { return axis < 0 ? axis + size() : axis; }
  bool hasOpenSizesOf(const Sizes& other) const;
  void dropOpenIfFixed();

  Shape numbers_;
  std::vector<Size> open_;  // Empty if all are fixed, so that those cost what a Shape does. Else one for each axis.
};

/// Whether some request may make them the same.
bool mayBeEqual(const Sizes& a, const Sizes& b);

/// For example "[batch,3,224,224]". As a template, it leaves a Shape to the overload for Dimensions.
std::string describeSizes(const Sizes& sizes);
std::string toString(const std::same_as<Sizes> auto& sizes) { return describeSizes(sizes); }

}  // namespace poprt::program
