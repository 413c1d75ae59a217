// Exporters write `int(height * 1.5)` and `ceil(width / 7)` with floats. Such a size is followed as a fraction, for as
// long as float32 is certain to give the same whole number.
#pragma once

#include "poprt/compiler/onnx/operators/onnx_node.hpp"

namespace poprt::compiler::onnx {

/// The node's input cast to this integer type, if it follows from open sizes in that way, and the import has come to
/// assume so. That costs the largest sizes, which a model that uses the result only as data need not pay.
std::optional<Value> castFloatSizes(OnnxNode& node, DataType element);

}  // namespace poprt::compiler::onnx
