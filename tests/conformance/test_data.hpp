// Reads the files of ONNX's backend tests.
#pragma once

#include <onnx/onnx_pb.h>
// This one needs what the first defines.
#include <onnx/onnx-data.pb.h>

#include "tests/support/models.hpp"

namespace poprt::test {

template <typename Message>
Message readMessage(const std::filesystem::path& path) {
  Message message;
  EXPECT_TRUE(message.ParseFromString(readFile(path))) << path;
  return message;
}

inline Array arrayOf(const onnx::TensorProto& tensor) {
  const TensorType type{static_cast<DataType>(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  if (tensor.has_raw_data()) return fromRawBytes(type, tensor.raw_data().data());
  if (type.element == DataType::F16 || isNarrow(type.element)) {
    const TensorType raw{type.elementSize() == 2 ? DataType::U16 : DataType::U8, {tensor.int32_data_size()}};
    return fromRawBytes(type, Array::of(raw, tensor.int32_data()).evaluate().data());
  }
  if (type.element == DataType::F32) return Array::of(type, tensor.float_data());
  return type.element == DataType::S64 ? Array::of(type, tensor.int64_data()) : Array::of(type, tensor.int32_data());
}

inline Array readTensor(const std::filesystem::path& path) { return arrayOf(readMessage<onnx::TensorProto>(path)); }

inline runtime::HostTensor hostTensorOf(const Array& array) {
  const popef::io::Bytes bytes = array.evaluate();
  return runtime::HostTensor::copyOf({array.type().info(), {bytes.data(), bytes.size()}});
}

inline runtime::AnyTensor anyTensorOf(const onnx::TensorProto& tensor) {
  if (tensor.data_type() != onnx::TensorProto::STRING) return hostTensorOf(arrayOf(tensor));
  return runtime::HostStrings{{tensor.dims().begin(), tensor.dims().end()},
                              {tensor.string_data().begin(), tensor.string_data().end()}};
}

inline runtime::HostValue valueOf(const onnx::TensorProto& tensor) {
  return std::visit([](const auto& chosen) { return runtime::HostValue(chosen); }, anyTensorOf(tensor));
}

/// Any maps in it have the same integer keys, and floats for values.
inline runtime::HostValue valueOf(const onnx::SequenceProto& sequence) {
  runtime::HostSequence items;
  std::ranges::transform(sequence.tensor_values(), std::back_inserter(items), anyTensorOf);
  if (sequence.map_values().empty()) return items;
  const Shape keys(sequence.map_values(0).keys().begin(), sequence.map_values(0).keys().end());
  std::vector<double> values;
  for (const onnx::MapProto& map : sequence.map_values()) {
    for (const onnx::TensorProto& value : map.values().tensor_values())
      values.push_back(arrayOf(value).values<double>()[0]);
  }
  return runtime::HostMap{hostTensorOf(integers({std::ssize(keys)}, keys)),
                          hostTensorOf(floats({sequence.map_values_size(), std::ssize(keys)}, values))};
}

inline runtime::HostValue readValue(const std::filesystem::path& path, const popef::ValueInfo& info) {
  if (info.isOptional) {
    const auto optional = readMessage<onnx::OptionalProto>(path);
    if (optional.has_sequence_value()) return valueOf(optional.sequence_value());
    return optional.has_tensor_value() ? valueOf(optional.tensor_value()) : runtime::HostValue();
  }
  if (info.kind == popef::ValueInfo::Kind::TENSOR) return valueOf(readMessage<onnx::TensorProto>(path));
  return valueOf(readMessage<onnx::SequenceProto>(path));
}

}  // namespace poprt::test
