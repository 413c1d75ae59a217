#include "tests/support/tensors.hpp"

#include <cmath>

#include "runtime/cpu/kernels/kernel.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::test {

Array randomArray(Random& random, const TensorType& type) {
  std::vector<double> values(type.count());
  for (double& value : values) {
    value = isFloat(type.element) ? random.real(-1, 1)
                                  : static_cast<double>(random.between(0, type.element == DataType::BOOL ? 1 : 9));
  }
  return Array::of(type, values);
}

Array fromRawBytes(const TensorType& type, const void* data) {
  const auto unpacked = popef::io::allocate(type.bytes());
  unpackElements(type, data, unpacked.get());
  return {type, popef::io::Bytes(unpacked, type.bytes())};
}

Array runKernel(const Primitive& primitive, const std::vector<Array>& operands) {
  std::vector<TensorType> types;
  std::vector<popef::io::Bytes> bytes;
  for (const Array& operand : operands) {
    types.push_back(operand.type());
    bytes.push_back(operand.evaluate());
  }
  return {infer(primitive, types), kernels::evaluate(primitive, types, bytes)};
}

testing::AssertionResult isClose(const Array& actual, const Array& expected, double relative, double absolute) {
  if (actual.type() != expected.type()) {
    return testing::AssertionFailure() << toString(actual.type()) << " is not " << toString(expected.type());
  }
  const auto widened = [](const Array& array) {
    const DataType type = array.type().element;
    if (!isNarrow(type)) return array;
    return runKernel(Elementwise{{{Opcode::kCast, {0}, wideTypeOf(type)}}}, {array});
  };
  const auto got = widened(actual).values<long double>();  // It holds every 64-bit integer exactly.
  const auto wanted = widened(expected).values<long double>();
  for (std::size_t index = 0; index < got.size(); ++index) {
    const bool inexact =
        (isFloat(expected.type().element) || expected.type().element == DataType::BF16) && std::isfinite(wanted[index]);
    const bool close = inexact ? std::abs(got[index] - wanted[index]) <= absolute + relative * std::abs(wanted[index])
                               : got[index] == wanted[index] || (std::isnan(got[index]) && std::isnan(wanted[index]));
    if (!close) {
      return testing::AssertionFailure() << "element " << index << " of " << toString(actual.type()) << " is "
                                         << got[index] << ", not " << wanted[index];
    }
  }
  return testing::AssertionSuccess();
}

void forEachPosition(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape position(shape.size());
  for (int64_t remaining = product(shape); remaining > 0; --remaining) {
    visit(position);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis) position[axis] = 0;
  }
}

double Elements::operator()(const Shape& position) const {
  int64_t index = 0;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    index = index * shape_[axis] + (shape_[axis] == 1 ? 0 : position[position.size() - shape_.size() + axis]);
  }
  return values_.at(index);
}

Array tabulate(const TensorType& type, const std::function<double(const Shape&)>& formula) {
  std::vector<double> values;
  forEachPosition(type.shape, [&](const Shape& position) { values.push_back(formula(position)); });
  return Array::of(type, values);
}

}  // namespace poprt::test
