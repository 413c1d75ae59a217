#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/ir/constant.hpp"

namespace poprt::compiler::onnx {

/// Turns a model's TensorProtos into constants. Each file of external data is mapped once.
class TensorReader {
 public:
  explicit TensorReader(std::optional<std::filesystem::path> modelPath) : modelPath_(std::move(modelPath)) {}

  /// `rawData` stands in for the tensor's field of that name.
  Constant read(const ::onnx::TensorProto& tensor, const std::optional<Bytes>& rawData = std::nullopt);

  const Bytes& mapExternal(const std::string& location);

 private:
  Bytes readExternal(const ::onnx::TensorProto& tensor, uint64_t size);

  std::optional<std::filesystem::path> modelPath_;
  std::map<std::string, Bytes> files_;
};

/// A constant from bytes in ONNX's raw form, where any byte but 0 is a true bool.
Constant constantFromRawBytes(const TensorType& type, const Bytes& bytes);

}  // namespace poprt::compiler::onnx
