#include "runtime/program/tensor_type.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "runtime/base/text.hpp"

namespace poprt::program {

int64_t product(Dimensions dimensions) {
  return std::accumulate(dimensions.begin(), dimensions.end(), int64_t{1}, std::multiplies());
}

void checkShape(Dimensions shape) {
  if (std::ssize(shape) > kMaxRank) fail("a tensor of rank {} is past the limit of {}", shape.size(), kMaxRank);
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative dimension", toString(shape));
    // An empty tensor's other axes count too, because its strides are their product.
    if (size > kMaxElements / count) fail("shape {} is past the limit of {} elements", toString(shape), kMaxElements);
    count *= std::max<int64_t>(size, 1);
  }
}

void checkSizes(const Sizes& shape) {
  if (shape.isFixed()) return checkShape(shape);
  Shape least(shape.size(), 1);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape.at(axis).isFixed()) least[axis] = shape[axis];
  }
  checkShape(least);
}

Sizes stridesOf(const Sizes& shape) {
  Sizes strides(std::ssize(shape), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) strides.set(axis - 1, strides.at(axis) * shape.at(axis));
  return strides;
}

Sizes broadcastShapes(const Sizes& a, const Sizes& b) {
  Sizes result = a.size() >= b.size() ? a : b;
  for (int64_t axis = -std::min(std::ssize(a), std::ssize(b)); axis < 0; ++axis) {
    const Size sizeA = a.at(axis);
    const Size sizeB = b.at(axis);
    if (isProvenDifferent(sizeA, sizeB) && isProvenDifferent(sizeA, 1) && isProvenDifferent(sizeB, 1))
      fail("cannot broadcast {} with {}", toString(a), toString(b));
    result.set(axis, broadcastOf(sizeA, sizeB));
  }
  checkSizes(result);
  return result;
}

std::string toString(Dimensions shape) {
  return '[' + join(shape, ",", [](int64_t size) { return std::to_string(size); }) + ']';
}

std::string toString(const TensorType& type) { return popef::toString(type.element) + toString(type.shape); }

void checkType(const TensorType& type) {
  checkSizes(type.shape);
  if (!popef::isKnown(type.element)) fail("unknown element type {}", static_cast<int>(type.element));
}

void expectOperand(std::string_view role, const TensorType& given, const TensorType& wanted) {
  if (given.element != wanted.element || !mayBeEqual(given.shape, wanted.shape))
    fail("the {} must be {}, not {}", role, toString(wanted), toString(given));
}

DataType dataTypeNamed(std::string_view name) {
  constexpr int kLargestCode = 64;
  for (int code = 0; code <= kLargestCode; ++code) {
    const auto type = static_cast<DataType>(code);
    if (popef::isKnown(type) && popef::toString(type) == name) return type;
  }
  fail("unknown element type '{}'", name);
}

}  // namespace poprt::program
