// Tensors as the protocol has them: its names for types, its raw bytes, and lists of numbers.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <variant>

#include "poprt/runtime/host_value.hpp"

namespace poprt::server {

using Shape = std::vector<int64_t>;

/// For example "FP32". Nothing if the protocol lacks the type.
std::optional<std::string_view> protocolNameOf(popef::DataType type);

/// Throws for an unknown type, or a shape that no tensor can have.
popef::TensorInfo tensorInfoOf(std::string_view datatype, const Shape& shape);

popef::TensorInfo infoOf(const runtime::AnyTensor& tensor);

/// Numbers stay where they are, and keep `owner` alive. Each string follows its length, in four bytes.
runtime::AnyTensor fromRawBytes(const popef::TensorInfo& info, std::string_view bytes,
                                const std::shared_ptr<const void>& owner);
void appendRawBytes(const runtime::AnyTensor& tensor, std::string& bytes);

/// About the size of its raw bytes.
std::size_t bytesIn(const runtime::AnyTensor& tensor);

/// Makes a tensor of its elements. It throws for one that the type cannot hold: nothing wraps around, or is cut off.
class TensorBuilder {
 public:
  using Element = std::variant<bool, int64_t, uint64_t, double, std::string_view>;

  /// Throws unless the shape has `count` elements.
  TensorBuilder(popef::TensorInfo info, std::size_t count);

  void add(const Element& element);
  runtime::AnyTensor finish() && { return std::move(tensor_); }

 private:
  popef::DataType type_;
  runtime::AnyTensor tensor_;
  std::size_t added_ = 0;
};

}  // namespace poprt::server
