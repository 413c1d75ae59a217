// Exporters write `int(height * 1.5)` and `ceil(width / 7)` with floats. Such a size is followed as a fraction, for as
// long as float32 is certain to give the same whole number.
#pragma once

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

/// The floats cast to this integer type, if they follow from open sizes in that way.
std::optional<Value> castFloatSizes(Builder& graph, Value floats, DataType element);

}  // namespace poprt::compiler::onnx
