#pragma once

#include <string>
#include <vector>

#include "popef/io/bytes.hpp"

namespace poprt::compiler::onnx {

/// All that compiling a model can read.
struct ModelContents {
  /// The model, and then each file of external data. One that cannot be read is empty.
  std::vector<popef::io::Bytes> parts;
  std::vector<std::string> files;
  bool usesCustomOperators = false;
};

ModelContents contentsOf(const std::string& model);

}  // namespace poprt::compiler::onnx
