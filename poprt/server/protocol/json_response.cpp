#include "poprt/server/protocol/json_response.hpp"

#include <google/protobuf/json/json.h>

#include <array>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>
#include <span>

#include "poprt/server/protocol/refusal.hpp"
#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::server {
namespace {

std::string asJsonString(std::string_view text) { return boost::json::serialize(boost::json::string_view(text)); }

template <typename T>
void appendNumber(T number, std::string& json) {
  if constexpr (std::is_same_v<T, bool>) {
    json += number ? "true" : "false";
  } else if constexpr (std::is_same_v<T, program::Half>) {
    return appendNumber(static_cast<float>(number), json);
  } else if (!std::isfinite(number)) {
    json += std::isnan(number) ? R"("NaN")" : number > 0 ? R"("Infinity")" : R"("-Infinity")";
  } else {
    std::array<char, 32> digits{};
    const std::string_view text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
    json += text;
    // Many parsers would read a whole number as an integer, and -0 as 0.
    if (std::is_floating_point_v<T> && number == std::trunc(number) && text.find('e') == std::string_view::npos)
      json += ".0";
  }
  json += ',';
}

/// A comma follows each.
void appendElements(const NamedTensor& output, std::string& json) {
  if (const auto* texts = std::get_if<runtime::HostStrings>(&output.tensor)) {
    for (const std::string& text : texts->strings) {
      if (!isUtf8(text)) fail("output '{}' is not UTF-8, so ask for it with binary_data", output.name);
      json.append(asJsonString(text)) += ',';
    }
    return;
  }
  const auto& [info, memory] = std::get<runtime::HostTensor>(output.tensor);
  const auto elementsAs = [&]<typename T>() {
    return std::span(static_cast<const T*>(memory.data.get()), info.numElements());
  };
  if (info.dataType() == popef::DataType::BF16) {
    for (const uint16_t bits : elementsAs.operator()<uint16_t>())
      appendNumber(program::decodeNarrow(info.dataType(), bits), json);
    return;
  }
  program::withStoredType(info.dataType(), [&]<typename T>() {
    for (const T number : elementsAs.template operator()<T>()) appendNumber(number, json);
  });
}

void closeArray(std::string& json) {
  if (json.back() == ',') json.pop_back();
  json += ']';
}

}  // namespace

JsonBody writeJsonResponse(const InferResponse& response) {
  std::string json =
      formatted(R"({{"model_name":{},"model_version":"{}",)", asJsonString(response.modelName), response.modelVersion);
  json += formatted(R"("id":{},"outputs":[)", asJsonString(response.id));
  std::string binary;
  bool hasBinary = false;
  for (const NamedTensor& output : response.outputs) {
    const popef::TensorInfo info = infoOf(output.tensor);
    json += formatted(R"({{"name":{},"datatype":"{}","shape":[{}],)", asJsonString(output.name),
                      *protocolNameOf(info.dataType()),
                      join(info.shape(), ",", [](int64_t size) { return std::to_string(size); }));
    if (output.isBinary) {
      const std::size_t before = binary.size();
      appendRawBytes(output.tensor, binary);
      json += formatted(R"("parameters":{{"binary_data_size":{}}})", binary.size() - before);
      hasBinary = true;
    } else {
      json += R"("data":[)";
      appendElements(output, json);
      closeArray(json);
    }
    json += "},";
  }
  closeArray(json);
  json += '}';
  const std::optional<std::size_t> jsonBytes = hasBinary ? std::optional(json.size()) : std::nullopt;
  return {std::move(json += binary), jsonBytes};
}

std::string toJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  if (const absl::Status status = MessageToJsonString(message, &json, options); !status.ok())
    refuse(Status::kInternal, "cannot write JSON: {}", status.message());
  return json;
}

std::string errorAsJson(std::string_view message) { return formatted(R"({{"error":{}}})", asJsonString(message)); }

}  // namespace poprt::server
