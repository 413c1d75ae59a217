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

/// For example "[batch,3,?]", or "[...]" if the rank is open.
std::string describeShape(const std::optional<std::vector<DeclaredDimension>>& shape);

/// Gives each input a static shape. Throws if an option contradicts the model or another option, names nothing in the
/// model, or if a dimension stays open.
std::vector<program::Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs,
                                               const CompilerOptions& options);

/// What becomes of a dimension that the model and the options leave open.
enum class OpenAxes {
  kRefused,
  kSharedByName,  // Axes with one name get one symbol, and each request must then give them one size.
  kApart,         // Each gets a symbol of its own.
};

struct InputSizes {
  std::vector<program::Sizes> shapes;
  std::string flagsToFix;      // For a shell, with sizes of 1. Empty if nothing is open.
  bool sharesSymbols = false;  // Whether some symbol stands for several axes.
  int64_t symbols = 0;         // How many have been made.
};

/// As resolveInputShapes, but the ranks alone must be known.
InputSizes resolveInputSizes(const std::vector<DeclaredInput>& inputs, const CompilerOptions& options,
                             OpenAxes openAxes);

}  // namespace poprt::compiler::onnx
