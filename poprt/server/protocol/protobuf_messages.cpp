#include "poprt/server/protocol/protobuf_messages.hpp"

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

InferRequest::Parameter parameterOf(const inference::InferParameter& value) {
  if (value.has_bool_param()) return value.bool_param();
  if (value.has_string_param()) return value.string_param();
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return static_cast<uint64_t>(value.int64_param());
  return {};
}

template <typename Element>
runtime::AnyTensor fromList(const popef::TensorInfo& info, const auto& list) {
  TensorBuilder builder(info, list.size());
  for (const auto& element : list) builder.add(static_cast<Element>(element));
  return std::move(builder).finish();
}

runtime::AnyTensor fromContents(const popef::TensorInfo& info, const inference::InferTensorContents& contents) {
  switch (info.dataType()) {
    using enum popef::DataType;
    case BOOL: return fromList<bool>(info, contents.bool_contents());
    case S8:
    case S16:
    case S32: return fromList<int64_t>(info, contents.int_contents());
    case S64: return fromList<int64_t>(info, contents.int64_contents());
    case U8:
    case U16:
    case U32: return fromList<uint64_t>(info, contents.uint_contents());
    case U64: return fromList<uint64_t>(info, contents.uint64_contents());
    case F32: return fromList<double>(info, contents.fp32_contents());
    case F64: return fromList<double>(info, contents.fp64_contents());
    case STRING: return fromList<std::string_view>(info, contents.bytes_contents());
    default: fail("{} must come in raw_input_contents", *protocolNameOf(info.dataType()));
  }
}

}  // namespace

void readProtobufRequest(const std::shared_ptr<const inference::ModelInferRequest>& message, InferRequest& request) {
  if (std::cmp_greater(std::max(message->inputs_size(), message->outputs_size()), kMostTensors))
    fail("a request may have {} inputs and as many outputs at most", kMostTensors);
  const bool isRaw = message->raw_input_contents_size() > 0;
  if (isRaw && message->raw_input_contents_size() != message->inputs_size())
    fail("the request has {} inputs, but {} raw_input_contents", message->inputs_size(),
         message->raw_input_contents_size());
  request.id = message->id();
  for (const auto& [name, value] : message->parameters()) request.setParameter(name, parameterOf(value));
  for (int index = 0; index < message->inputs_size(); ++index) {
    const inference::InferTensor& input = message->inputs(index);
    const auto read = [&] {
      for (const auto& [name, value] : input.parameters()) InferRequest::checkInputParameter(name);
      const popef::TensorInfo info = tensorInfoOf(input.datatype(), {input.shape().begin(), input.shape().end()});
      if (!isRaw) return fromContents(info, input.contents());
      if (input.contents().ByteSizeLong() > 0) fail("it has both contents and raw_input_contents");
      return fromRawBytes(info, message->raw_input_contents(index), message);
    };
    request.inputs.push_back({input.name(), withContext([&] { return "input " + inQuotes(input.name()); }, read)});
  }
  for (const auto& output : message->outputs()) {
    request.outputs.push_back({output.name()});
    for (const auto& [name, value] : output.parameters())
      InferRequest::setParameter(request.outputs.back(), name, parameterOf(value));
  }
}

inference::ModelInferResponse writeProtobufResponse(const InferResponse& response) {
  inference::ModelInferResponse message;
  message.set_model_name(response.modelName);
  message.set_model_version(response.modelVersion);
  message.set_id(response.id);
  for (const NamedTensor& output : response.outputs) {
    const popef::TensorInfo info = infoOf(output.tensor);
    inference::InferTensor& tensor = *message.add_outputs();
    tensor.set_name(output.name);
    tensor.set_datatype(*protocolNameOf(info.dataType()));
    tensor.mutable_shape()->Assign(info.shape().begin(), info.shape().end());
    appendRawBytes(output.tensor, *message.add_raw_output_contents());
  }
  return message;
}

}  // namespace poprt::server
