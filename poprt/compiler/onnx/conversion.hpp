// PopRT converts a model in one step and compiles the result in another. Here the compiler does all the work, so a
// converted model is the original, with its shapes filled in and the conversion's settings among its metadata.
#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::onnx {

/// As Compiler::convert.
std::string convertModel(const std::string& model, const std::vector<std::string>& outputs,
                         const CompilerOptions& options);

/// Gives a converted model's settings to the options that are still at their defaults.
void takeConversionSettings(const std::string& model, CompilerOptions& options);

}  // namespace poprt::compiler::onnx
