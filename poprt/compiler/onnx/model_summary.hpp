#pragma once

#include <string>

namespace poprt::compiler::onnx {

/// An ONNX model's opsets, inputs and outputs as it declares them, one to a line. Nothing is compiled.
std::string summarizeModel(const std::string& model);

}  // namespace poprt::compiler::onnx
