#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/ir/constant.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "poprt/compiler/onnx/operators/text_pool.hpp"

namespace poprt::compiler::onnx {

/// Turns a model's TensorProtos into constants. A large one stays in its file until it is evaluated.
class TensorReader {
 public:
  explicit TensorReader(const OnnxFile& file) : modelPath_(file.path), model_(file.bytes) {}

  /// `rawData` stands in for the tensor's field of that name.
  Constant read(const ::onnx::TensorProto& tensor, const std::optional<ModelBytes>& rawData = std::nullopt);

  /// As a dense tensor.
  Constant read(const ::onnx::SparseTensorProto& tensor);

  const ModelBytes& openExternal(const std::string& location);

  ModelBytes externalDataOf(const ::onnx::TensorProto& tensor);

 private:
  ModelBytes findExternal(const ::onnx::TensorProto& tensor, uint64_t size);

  std::optional<std::filesystem::path> modelPath_;
  ModelBytes model_;
  std::map<std::string, ModelBytes> files_;
};

/// A constant from bytes in ONNX's raw form, where any byte but 0 is a true bool.
Constant constantFromRawBytes(const TensorType& type, const Bytes& bytes);

/// Nothing unless its elements are strings, which TensorReader refuses.
std::optional<StringArray> stringsIn(const ::onnx::TensorProto& tensor);

}  // namespace poprt::compiler::onnx
