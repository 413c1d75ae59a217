#pragma once

#include <onnx/onnx_pb.h>

#include "popef/Types.hpp"

namespace poprt::compiler::onnx {

/// Throws for a type that has no such description, as a sequence of sequences has not.
popef::ValueInfo valueInfoOf(const ::onnx::ValueInfoProto& value);

/// An output whose type is not declared counts as a float32 tensor of any rank.
popef::ModelDescription descriptionOf(const ::onnx::ModelProto& model);

}  // namespace poprt::compiler::onnx
