#pragma once

#include <functional>
#include <vector>

#include "poprt/compiler/ir/constant.hpp"
#include "tests/support/basics.hpp"

namespace poprt::test {

using namespace program;  // NOLINT(google-build-using-namespace)
using Array = compiler::Constant;

inline Array floats(const Shape& shape, const std::vector<double>& values) {
  return Array::of({DataType::F32, shape}, values);
}
inline Array integers(const Shape& shape, const std::vector<int64_t>& values) {
  return Array::of({DataType::S64, shape}, values);
}

/// Floats from -1 to 1, integers from 0 to 9, or bools.
Array randomArray(Random& random, const TensorType& type);
inline Array randomFloats(Random& random, const Shape& shape) { return randomArray(random, {DataType::F32, shape}); }

/// From ONNX's layout.
Array fromRawBytes(const TensorType& type, const void* data);

Array runKernel(const Primitive& primitive, const std::vector<Array>& operands);

/// Types, integers, infinities and NaNs must be the same.
testing::AssertionResult isClose(const Array& actual, const Array& expected, double relative = 1e-5,
                                 double absolute = 1e-6);

/// Visits each position of a shape in row-major order.
void forEachPosition(const Shape& shape, const std::function<void(const Shape&)>& visit);

/// Reads an array by position, in double precision, and broadcasts as NumPy does.
class Elements {
 public:
  explicit Elements(const Array& array) : shape_(array.type().shape), values_(array.values<double>()) {}
  double operator()(const Shape& position) const;

 private:
  Shape shape_;
  std::vector<double> values_;
};

/// An array whose elements `formula` gives, by position.
Array tabulate(const TensorType& type, const std::function<double(const Shape&)>& formula);

}  // namespace poprt::test
