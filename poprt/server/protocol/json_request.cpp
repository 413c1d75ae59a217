#include "poprt/server/protocol/json_request.hpp"

#include <algorithm>
#include <bit>
#include <boost/json.hpp>
#include <boost/json/basic_parser_impl.hpp>
#include <deque>

#include "poprt/server/protocol/refusal.hpp"
#include "poprt/server/protocol/utf8.hpp"
#include "runtime/base/text.hpp"

namespace poprt::server {
namespace {

namespace json = boost::json;

/// The elements of one "data" array, however it is nested. Their type may come later in the text.
class Elements {
 public:
  void add(const TensorBuilder::Element& element) {
    kinds_.push_back(static_cast<Kind>(element.index()));
    if (const auto* text = std::get_if<std::string_view>(&element)) {
      text_ += *text;
      bits_.push_back(text->size());
    } else if (const auto* real = std::get_if<double>(&element)) {
      bits_.push_back(std::bit_cast<uint64_t>(*real));
    } else if (const auto* number = std::get_if<int64_t>(&element)) {
      bits_.push_back(*number);
    } else {
      bits_.push_back(kinds_.back() == Kind::kBool ? static_cast<uint64_t>(std::get<bool>(element))
                                                   : std::get<uint64_t>(element));
    }
  }

  runtime::AnyTensor toTensor(const popef::TensorInfo& info) const {
    TensorBuilder builder(info, bits_.size());
    std::string_view text = text_;
    for (auto kind = kinds_.begin(); const uint64_t bits : bits_) {
      switch (*kind++) {
        case Kind::kBool: builder.add(bits != 0); break;
        case Kind::kSigned: builder.add(static_cast<int64_t>(bits)); break;
        case Kind::kUnsigned: builder.add(bits); break;
        case Kind::kReal: builder.add(std::bit_cast<double>(bits)); break;
        case Kind::kText: builder.add(std::exchange(text, text.substr(bits)).substr(0, bits)); break;
      }
    }
    return std::move(builder).finish();
  }

 private:
  enum class Kind : uint8_t { kBool, kSigned, kUnsigned, kReal, kText };  // As in TensorBuilder::Element.

  std::deque<Kind> kinds_;
  std::deque<uint64_t> bits_;  // For a text, its length.
  std::string text_;
};

/// Builds the document, but keeps each `inputs[i].data` apart as Elements, which take a fifth of the memory. In the
/// document, that array holds just their place in `data`.
// NOLINTBEGIN(readability-identifier-naming): Boost.JSON chooses the names.
struct DocumentBuilder {
  using Code = boost::system::error_code;
  static constexpr std::size_t max_object_size = SIZE_MAX, max_array_size = SIZE_MAX, max_key_size = SIZE_MAX,
                               max_string_size = SIZE_MAX;
  static constexpr std::size_t kMostValues = 64 * kMostTensors;
  static constexpr int kDepthOfInput = 3;

  bool on_document_begin(Code&) { return stack.reset(), true; }
  bool on_document_end(Code&) { return true; }
  bool on_comment_part(json::string_view, Code&) { return true; }
  bool on_comment(json::string_view, Code&) { return true; }
  bool on_number_part(json::string_view, Code&) { return true; }
  bool on_key_part(json::string_view part, std::size_t, Code&) { return text += part, true; }
  bool on_string_part(json::string_view part, std::size_t, Code&) { return text += part, true; }

  bool on_key(json::string_view part, std::size_t, Code&) {
    key = std::exchange(text, {}).append(part);
    if (depth == 1) isInInputs = key == "inputs";
    stack.push_key(key);
    return true;
  }

  bool on_object_begin(Code&) {
    if (isInData) fail("'data' cannot hold an object");
    return ++depth, count();
  }
  bool on_object_end(std::size_t size, Code&) { return --depth, key.clear(), stack.push_object(size), true; }

  bool on_array_begin(Code&) {
    if (depth++ == kDepthOfInput && isInInputs && key == "data") {
      if (data.size() == kMostTensors) fail("a request may have {} inputs at most", kMostTensors);
      data.emplace_back();
      isInData = true;
    }
    return isInData || count();
  }
  bool on_array_end(std::size_t size, Code&) {
    --depth;
    if (isInData && depth > kDepthOfInput) return true;
    if (isInData) stack.push_uint64(data.size() - 1);
    stack.push_array(std::exchange(isInData, false) ? 1 : size);
    return true;
  }

  bool on_string(json::string_view part, std::size_t, Code&) {
    text += part;
    isInData ? data.back().add(text) : stack.push_string(text);
    text.clear();
    return isInData || count();
  }
  bool on_int64(int64_t value, json::string_view digits, Code&) {
    const bool isNegativeZero = value == 0 && digits.starts_with('-');
    isInData ? data.back().add(isNegativeZero ? TensorBuilder::Element(-0.0) : value) : stack.push_int64(value);
    return isInData || count();
  }
  bool on_uint64(uint64_t value, json::string_view, Code&) {
    isInData ? data.back().add(value) : stack.push_uint64(value);
    return isInData || count();
  }
  bool on_double(double value, json::string_view, Code&) {
    isInData ? data.back().add(value) : stack.push_double(value);
    return isInData || count();
  }
  bool on_bool(bool value, Code&) {
    isInData ? data.back().add(value) : stack.push_bool(value);
    return isInData || count();
  }
  bool on_null(Code&) {
    if (isInData) fail(R"('data' cannot hold null; write "NaN", "Infinity" or "-Infinity")");
    return stack.push_null(), count();
  }

  bool count() {
    if (++values > kMostValues) fail("the JSON has more than {} values outside 'data'", kMostValues);
    return true;
  }

  json::value_stack stack;
  std::vector<Elements> data;
  std::string text;  // The parts of a key or a string so far.
  std::string key;
  std::size_t values = 0;
  int depth = 0;
  bool isInInputs = false;
  bool isInData = false;
};
// NOLINTEND(readability-identifier-naming)

/// Null if the key is absent, or its value is null.
const json::value* find(const json::value& object, std::string_view key) {
  if (!object.is_object()) fail("it must be an object");
  const json::value* value = object.get_object().if_contains(key);
  return value != nullptr && value->is_null() ? nullptr : value;
}

std::string textAt(const json::value& object, std::string_view key) {
  const json::value* value = find(object, key);
  if (value == nullptr || !value->is_string()) fail("'{}' must be a string", key);
  return std::string(value->get_string());
}

const json::array& arrayAt(const json::value& object, std::string_view key) {
  const json::value* value = find(object, key);
  if (value == nullptr || !value->is_array()) fail("'{}' must be an array", key);
  if (value->get_array().size() > kMostTensors) fail("'{}' has more than {} entries", key, kMostTensors);
  return value->get_array();
}

InferRequest::Parameter parameterOf(const json::value& value) {
  if (value.is_bool()) return value.get_bool();
  if (value.is_string()) return std::string(value.get_string());
  const auto number = value.try_to_number<uint64_t>();
  return number ? InferRequest::Parameter(*number) : std::monostate();
}

void forEachParameter(const json::value& object, const auto& take) {
  const json::value* parameters = find(object, "parameters");
  if (parameters == nullptr) return;
  if (!parameters->is_object()) fail("'parameters' must be an object");
  for (const auto& [name, value] : parameters->get_object()) {
    if (!value.is_null()) take(name, parameterOf(value));
  }
}

/// Takes its bytes off the front of `binary`, if it has any there.
runtime::AnyTensor readInput(const json::value& input, const std::vector<Elements>& data, std::string_view& binary,
                             const std::shared_ptr<const void>& body) {
  Shape shape;
  for (const json::value& size : arrayAt(input, "shape")) {
    const auto number = size.try_to_number<int64_t>();
    if (!number) fail("'shape' must hold whole numbers");
    shape.push_back(*number);
  }
  const popef::TensorInfo info = tensorInfoOf(textAt(input, "datatype"), shape);
  std::optional<uint64_t> bytes;
  forEachParameter(input, [&](std::string_view name, const InferRequest::Parameter& value) {
    InferRequest::checkInputParameter(name);
    if (name != "binary_data_size") return;
    if (!std::holds_alternative<uint64_t>(value)) fail("'binary_data_size' must be a number of bytes");
    bytes = std::get<uint64_t>(value);
  });
  if (!bytes) return data.at(arrayAt(input, "data").at(0).as_uint64()).toTensor(info);
  if (find(input, "data") != nullptr) fail("it has both 'data' and 'binary_data_size'");
  if (*bytes > binary.size())
    fail("'binary_data_size' is {}, but only {} bytes remain after Inference-Header-Content-Length", *bytes,
         binary.size());
  return fromRawBytes(info, std::exchange(binary, binary.substr(*bytes)).substr(0, *bytes), body);
}

}  // namespace

void readJsonRequest(const std::shared_ptr<const std::string>& body, std::optional<std::size_t> jsonBytes,
                     InferRequest& request) {
  if (jsonBytes > body->size())
    fail("Inference-Header-Content-Length is {}, but the body has {} bytes", *jsonBytes, body->size());
  std::string_view text = std::string_view(*body).substr(0, jsonBytes.value_or(body->size()));
  std::string_view binary = std::string_view(*body).substr(text.size());
  text = withoutByteOrderMark(text);

  json::parse_options options;
  options.numbers = json::number_precision::precise;
  options.allow_infinity_and_nan = true;  // Python writes them bare.
  json::basic_parser<DocumentBuilder> parser(options);
  boost::system::error_code error;
  const std::size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (error || read < text.size())
    fail("the body is not JSON: {} at byte {}", error ? error.message() : "extra data", read);
  const json::value document = parser.handler().stack.release();
  if (!document.is_object()) fail("the body must be a JSON object");

  if (find(document, "id") != nullptr) request.id = textAt(document, "id");
  forEachParameter(document, [&](std::string_view name, const auto& value) { request.setParameter(name, value); });
  for (const json::value& input : arrayAt(document, "inputs")) {
    const std::string name = withContext([] { return "an input"; }, [&] { return textAt(input, "name"); });
    request.inputs.push_back(
        {name, withContext([&] { return "input " + inQuotes(name); },
                           [&] { return readInput(input, parser.handler().data, binary, body); })});
  }
  if (!binary.empty()) fail("{} bytes of the body belong to no input", binary.size());
  if (find(document, "outputs") == nullptr) return;
  for (const json::value& output : arrayAt(document, "outputs")) {
    withContext([] { return "an output"; },
                [&] {
                  request.outputs.push_back({textAt(output, "name")});
                  forEachParameter(output, [&](std::string_view name, const auto& value) {
                    InferRequest::setParameter(request.outputs.back(), name, value);
                  });
                });
  }
}

}  // namespace poprt::server
