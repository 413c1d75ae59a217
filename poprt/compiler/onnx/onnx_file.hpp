#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

#include "popef/io/bytes.hpp"

namespace poprt::compiler::onnx {

/// A parsed model whose weights are still where they were in the file.
struct OnnxFile {
  popef::io::Bytes bytes;
  ::onnx::ModelProto proto;

  /// The `raw_data` of each of the graph's initializers, which `proto` lacks.
  std::vector<std::optional<popef::io::Bytes>> rawData;

  /// Nothing if the model came as bytes.
  std::optional<std::filesystem::path> path;

  /// Takes a path or serialized bytes.
  static OnnxFile read(const std::string& model);
};

/// popef::io::mapFile, failing with a poprt::Error.
popef::io::Bytes mapModelFile(const std::string& path);

}  // namespace poprt::compiler::onnx
