#pragma once

#include <optional>
#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::compiler::onnx {

/// Has a size, or a name, or neither.
struct DeclaredDimension {
  std::optional<int64_t> size;
  std::string name;
};

struct DeclaredInput {
  std::string name;
  std::optional<std::vector<DeclaredDimension>> shape;  // Nothing if even the rank is open.
};

/// Gives each input a static shape. Throws if an option contradicts the model or another option, names nothing in the
/// model, or if a dimension stays open.
std::vector<program::Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs,
                                               const CompilerOptions& options);

}  // namespace poprt::compiler::onnx
