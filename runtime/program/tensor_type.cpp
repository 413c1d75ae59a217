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

Shape stridesOf(Dimensions shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

Shape broadcastShapes(Dimensions a, Dimensions b) {
  Shape result(std::max(a.size(), b.size()));
  for (std::size_t fromEnd = 1; fromEnd <= result.size(); ++fromEnd) {
    const int64_t sizeA = fromEnd <= a.size() ? a[a.size() - fromEnd] : 1;
    const int64_t sizeB = fromEnd <= b.size() ? b[b.size() - fromEnd] : 1;
    if (sizeA != sizeB && sizeA != 1 && sizeB != 1) fail("cannot broadcast {} with {}", toString(a), toString(b));
    result[result.size() - fromEnd] = sizeA == 1 ? sizeB : sizeA;
  }
  checkShape(result);
  return result;
}

std::string toString(Dimensions shape) {
  return '[' + join(shape, ",", [](int64_t size) { return std::to_string(size); }) + ']';
}

std::string toString(const TensorType& type) { return popef::toString(type.info()); }

void checkType(const TensorType& type) {
  checkShape(type.shape);
  if (!popef::isKnown(type.element)) fail("unknown element type {}", static_cast<int>(type.element));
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
