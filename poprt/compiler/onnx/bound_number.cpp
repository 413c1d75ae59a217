#include "poprt/compiler/onnx/bound_number.hpp"

#include <cmath>
#include <limits>

#include "poprt/compiler/onnx/tensor_reader.hpp"

namespace poprt::compiler::onnx {

bool isNumber(const BoundInput& given) {
  return given.info == popef::TensorInfo(DataType::S64, {}) || given.info == popef::TensorInfo(DataType::F64, {});
}

Constant constantOfNumber(const TensorType& type, const BoundInput& number) {
  if (isNarrow(type.element)) fail("it is {}, whose bits must come from a file and not a number", toString(type));
  const Constant given =
      constantFromRawBytes({number.info.dataType(), {}}, Bytes::borrow(number.data.data(), number.data.size()));
  const auto value = given.values<long double>().front();  // It holds either type exactly.
  return withStoredType(type.element, [&]<typename T>() {
    bool holds = false;
    if constexpr (std::is_integral_v<T>) {
      const long double largest = type.element == DataType::BOOL ? 1 : std::numeric_limits<T>::max();
      holds = value == std::trunc(value) && value >= std::numeric_limits<T>::min() && value <= largest;
    } else {
      holds = std::isfinite(static_cast<double>(static_cast<T>(value))) == std::isfinite(value);
    }
    if (!holds) fail("it is {}, which cannot hold {}", toString(type), value);
    return Constant::of(type, std::vector{value});
  });
}

}  // namespace poprt::compiler::onnx
