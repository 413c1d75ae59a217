#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/onnx/model_bytes.hpp"

namespace poprt::compiler::onnx {

/// A parsed model whose weights are still where they were in the file.
struct OnnxFile {
  ModelBytes bytes;
  ::onnx::ModelProto proto;

  /// The `raw_data` of each of the graph's initializers, which `proto` lacks.
  std::vector<std::optional<ModelBytes>> rawData;

  /// Nothing if the model came as bytes.
  std::optional<std::filesystem::path> path;

  /// Takes a path or serialized bytes.
  static OnnxFile read(const std::string& model);

  /// Its metadata alone, which is quick. There is none in a model that cannot be read.
  static std::map<std::string, std::string> propertiesOf(const std::string& model);
};

}  // namespace poprt::compiler::onnx
