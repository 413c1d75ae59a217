#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/onnx/model_bytes.hpp"

namespace poprt::compiler::onnx {

/// All that compiling a model can read.
struct ModelContents {
  /// The model, and then each file of external data. One that cannot be read is empty.
  std::vector<ModelBytes> parts;
  std::vector<std::string> files;
  bool usesCustomOperators = false;
};

ModelContents contentsOf(const std::string& model);

}  // namespace poprt::compiler::onnx
