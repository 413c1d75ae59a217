// Protobuf would copy every weight into a string. So the three messages that lead to the weights are walked here, field
// by field, and Protobuf is given all the rest.
#include "poprt/compiler/onnx/onnx_file.hpp"

#include <algorithm>
#include <climits>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

[[noreturn]] void failAsMalformed() { fail("it is not an ONNX model, or is damaged"); }
[[noreturn]] void failAsTruncated() { fail("it is truncated, or is not an ONNX model"); }

class WireReader {
 public:
  explicit WireReader(ModelBytes message) : message_(std::move(message)) {}

  /// Merges the message into `parsed`, except for its fields of this number, whose contents go to `take`.
  void parseExcept(uint64_t fieldNumber, google::protobuf::MessageLite& parsed, const auto& take) {
    std::size_t mergedUpTo = 0;
    const auto mergeUpTo = [&](std::size_t end) {
      const std::size_t size = end - mergedUpTo;
      if (size > INT_MAX || !parsed.MergeFromString(textAt(mergedUpTo, size))) failAsMalformed();
    };
    while (position_ < message_.size()) {
      const std::size_t start = position_;
      const uint64_t tag = readVarint();
      if (tag / 8 == 0) failAsMalformed();
      const std::optional<ModelBytes> contents = readValue(tag % 8);
      if (tag / 8 != fieldNumber || !contents) continue;
      mergeUpTo(start);
      mergedUpTo = position_;
      take(*contents);
    }
    mergeUpTo(message_.size());
  }

 private:
  /// Valid until the next call. Reading ahead saves a call to the system for each field.
  std::string_view textAt(std::size_t position, std::size_t size) {
    constexpr std::size_t kReadAhead = 8192;
    if (size == 0) return "";
    if (position < windowStart_ || position + size > windowStart_ + window_.size()) {
      windowStart_ = position;
      window_ = message_.slice(position, std::min(std::max(size, kReadAhead), message_.size() - position)).read();
    }
    return window_.text().substr(position - windowStart_, size);
  }

  uint64_t readVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = uint64_t{static_cast<unsigned char>(textAt(skip(1), 1)[0])};
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    failAsMalformed();
  }

  /// Returns the contents of a length-delimited field, and passes over any other.
  std::optional<ModelBytes> readValue(uint64_t wireType) {
    enum : uint64_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
    switch (wireType) {
      case kVarint: readVarint(); return std::nullopt;
      case kFixed64: skip(8); return std::nullopt;
      case kFixed32: skip(4); return std::nullopt;
      case kLengthDelimited: {
        const uint64_t size = readVarint();
        return message_.slice(skip(size), size);
      }
      default: failAsMalformed();
    }
  }

  /// Returns the position before the bytes.
  std::size_t skip(uint64_t count) {
    if (count > message_.size() - position_) failAsTruncated();
    return std::exchange(position_, position_ + count);
  }

  ModelBytes message_;
  std::size_t position_ = 0;
  popef::io::Bytes window_;  // The part of the message that was read last.
  std::size_t windowStart_ = 0;
};

void parse(const ModelBytes& bytes, OnnxFile& file) {
  if (bytes.size() == 0) fail("it is empty");
  if (bytes.isGitLfsPointer()) fail("{}", popef::io::kGitLfsAdvice);

  WireReader(bytes).parseExcept(::onnx::ModelProto::kGraphFieldNumber, file.proto, [&](const ModelBytes& graphBytes) {
    ::onnx::GraphProto& graph = *file.proto.mutable_graph();
    WireReader(graphBytes)
        .parseExcept(::onnx::GraphProto::kInitializerFieldNumber, graph, [&](const ModelBytes& tensor) {
          std::optional<ModelBytes>& raw = file.rawData.emplace_back();
          WireReader(tensor).parseExcept(::onnx::TensorProto::kRawDataFieldNumber, *graph.add_initializer(),
                                         [&](const ModelBytes& data) { raw = data; });
        });
  });
  // The operator sets are written after the graph, so a file cut between two fields lacks them.
  if (!file.proto.has_graph() || file.proto.opset_import().empty()) failAsTruncated();
}

/// A serialized model always holds control characters, since its field tags are.
bool isPath(const std::string& model) {
  if (model.size() > PATH_MAX || model.find('\0') != std::string::npos) return false;
  std::error_code ignored;
  return std::ranges::none_of(model, [](unsigned char character) { return character < ' '; }) ||
         std::filesystem::exists(model, ignored);
}

}  // namespace

OnnxFile OnnxFile::read(const std::string& model) {
  if (model.empty()) fail("the model is empty: give the path of an ONNX file, or its bytes");
  OnnxFile file;
  if (isPath(model)) file.path = model;
  file.bytes = file.path ? ModelBytes::ofFile(model) : ModelBytes(model);
  withContext([&] { return "cannot read " + (file.path ? "the model " + inQuotes(model) : "the model's bytes"); },
              [&] { parse(file.bytes, file); });
  return file;
}

std::map<std::string, std::string> OnnxFile::propertiesOf(const std::string& model) try {
  ::onnx::ModelProto proto;
  WireReader(isPath(model) ? ModelBytes::ofFile(model) : ModelBytes(model))
      .parseExcept(::onnx::ModelProto::kGraphFieldNumber, proto, [](const ModelBytes& /*graph*/) {});
  std::map<std::string, std::string> properties;
  for (const auto& property : proto.metadata_props()) properties[property.key()] = property.value();
  return properties;
} catch (const Error&) {
  return {};  // `read` will say why.
}

}  // namespace poprt::compiler::onnx
