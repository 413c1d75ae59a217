#pragma once

#include <functional>
#include <string>

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

using Activation = std::function<Value(Value)>;

/// Gives an activation's alpha (0), beta (1) or gamma (2), or the fallback if the node has none.
using ActivationParameter = std::function<float(std::size_t which, float fallback)>;

/// An activation that a recurrent or fused operator names in an attribute, in either case. Its parameters are read at
/// once.
Activation activationNamed(Builder& graph, std::string name, const ActivationParameter& parameter);

/// log(1 + exp(x)), without overflow.
Value softplusOf(Builder& graph, Value x);

}  // namespace poprt::compiler::onnx
