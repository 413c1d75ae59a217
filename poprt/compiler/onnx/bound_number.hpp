// An input that is bound to a plain number, which takes the input's own type.
#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/constant.hpp"

namespace poprt::compiler::onnx {

/// Whether it is one int64 or float64 of rank 0.
bool isNumber(const BoundInput& given);

/// Throws unless the type holds the number: exactly if it is an integer type, and without overflow if it is a float.
Constant constantOfNumber(const TensorType& type, const BoundInput& number);

}  // namespace poprt::compiler::onnx
