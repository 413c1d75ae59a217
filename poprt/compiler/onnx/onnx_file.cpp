// Protobuf would copy every weight into a string. So the three messages that lead to the weights are walked here, field
// by field, and Protobuf is given all the rest.
#include "poprt/compiler/onnx/onnx_file.hpp"

#include <algorithm>
#include <climits>

#include "popef/Types.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

using popef::io::Bytes;

[[noreturn]] void failAsMalformed() { fail("it is not an ONNX model, or is damaged"); }
[[noreturn]] void failAsTruncated() { fail("it is truncated, or is not an ONNX model"); }

class WireReader {
 public:
  explicit WireReader(Bytes message) : message_(std::move(message)) {}

  /// Merges the message into `parsed`, except for its fields of this number, whose contents go to `take`.
  void parseExcept(uint64_t fieldNumber, google::protobuf::MessageLite& parsed, const auto& take) {
    std::size_t mergedUpTo = 0;
    const auto mergeUpTo = [&](std::size_t end) {
      const std::string_view fields = message_.text().substr(mergedUpTo, end - mergedUpTo);
      if (fields.size() > INT_MAX || !parsed.MergeFromString(fields)) failAsMalformed();
    };
    while (position_ < message_.size()) {
      const std::size_t start = position_;
      const uint64_t tag = readVarint();
      const std::optional<Bytes> contents = readValue(tag % 8);
      if (tag / 8 != fieldNumber || !contents) continue;
      mergeUpTo(start);
      mergedUpTo = position_;
      take(*contents);
    }
    mergeUpTo(message_.size());
  }

 private:
  uint64_t readVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint64_t>(message_.data()[skip(1)]);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    failAsMalformed();
  }

  /// Returns the contents of a length-delimited field, and passes over any other.
  std::optional<Bytes> readValue(uint64_t wireType) {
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

  Bytes message_;
  std::size_t position_ = 0;
};

void parse(const Bytes& bytes, OnnxFile& file) {
  if (bytes.size() == 0) fail("it is empty");
  if (popef::io::isGitLfsPointer(bytes)) fail("{}", popef::io::kGitLfsAdvice);

  WireReader(bytes).parseExcept(::onnx::ModelProto::kGraphFieldNumber, file.proto, [&](const Bytes& graphBytes) {
    ::onnx::GraphProto& graph = *file.proto.mutable_graph();
    WireReader(graphBytes).parseExcept(::onnx::GraphProto::kInitializerFieldNumber, graph, [&](const Bytes& tensor) {
      std::optional<Bytes>& raw = file.rawData.emplace_back();
      WireReader(tensor).parseExcept(::onnx::TensorProto::kRawDataFieldNumber, *graph.add_initializer(),
                                     [&](const Bytes& data) { raw = data; });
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

Bytes mapModelFile(const std::string& path) {
  try {
    return popef::io::mapFile(path);
  } catch (const popef::Error& error) {
    throw Error(error.what());
  }
}

OnnxFile OnnxFile::read(const std::string& model) {
  if (model.empty()) fail("the model is empty: give the path of an ONNX file, or its bytes");
  OnnxFile file;
  if (isPath(model)) file.path = model;
  file.bytes = file.path ? mapModelFile(model) : Bytes::borrow(model.data(), model.size());
  withContext([&] { return "cannot read " + (file.path ? "the model " + inQuotes(model) : "the model's bytes"); },
              [&] { parse(file.bytes, file); });
  return file;
}

}  // namespace poprt::compiler::onnx
