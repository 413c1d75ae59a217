#include "popef/Writer.hpp"

#include <exception>
#include <format>
#include <sstream>

#include "popef/descriptors.hpp"
#include "popef/layout.hpp"

namespace popef {

using format::BlobType;
using format::Descriptor;

namespace {

Descriptor describe(const TensorDataInfo& info) {
  return {.executable = info.executable(), .name = info.name(), .tensorInfo = info.tensorInfo()};
}

}  // namespace

struct Writer::State {
  struct OpenBlob {
    OpenBlob(BlobType type, Descriptor descriptor) : type(type), descriptor(std::move(descriptor)) {}

    BlobType type;
    Descriptor descriptor;
    std::ostringstream contents;
    BlobWriter writer{contents};
  };

  std::ostream& out;
  int exceptionsAtStart = std::uncaught_exceptions();
  std::uint32_t blobCount = 0;
  std::shared_ptr<OpenBlob> open;
  bool closed = false;

  void writePadded(std::span<const std::byte> bytes) {
    static constexpr std::array<char, format::kAlignment> kZeros{};
    out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    out.write(kZeros.data(), static_cast<std::streamsize>(format::paddingAfter(bytes.size())));
    checkStream();
  }

  void checkStream() const {
    if (!out) throw Error("cannot write the archive: its stream has failed");
  }

  template <typename Header>
  void writeHeader(Header header) {
    header.checksum = format::headerChecksum(header);
    writePadded(std::as_bytes(std::span(&header, 1)));
  }

  void writeBlob(BlobType type, const Descriptor& descriptor, std::span<const std::byte> data) {
    if (descriptor.tensorInfo && std::cmp_not_equal(descriptor.tensorInfo->sizeInBytes(), data.size())) {
      throw Error(std::format("tensor '{}' is {}, which takes {} bytes, but {} were written", descriptor.name,
                              toString(*descriptor.tensorInfo), descriptor.tensorInfo->sizeInBytes(), data.size()));
    }
    const auto encoded = type == BlobType::kEnd ? std::vector<std::byte>() : format::encode(descriptor);
    writeHeader(format::BlobHeader{.type = type,
                                   .index = blobCount++,
                                   .descriptorSize = encoded.size(),
                                   .dataSize = data.size(),
                                   .descriptorChecksum = format::checksumOf(encoded),
                                   .dataChecksum = format::checksumOf(data)});
    writePadded(encoded);
    writePadded(data);
  }

  void endOpenBlob() {
    if (closed) throw Error("the archive is already closed");
    if (!open) return;
    if (!open->contents) throw Error("cannot write the archive: a blob's stream has failed");
    writeBlob(open->type, open->descriptor, std::as_bytes(std::span(open->contents.view())));
    // From here on a late write throws, where it would otherwise be lost without a word.
    open->contents.str({});
    open->contents.exceptions(std::ios::failbit | std::ios::badbit);
    static std::stringbuf readOnly(std::ios::in);
    open->writer.stream.rdbuf(&readOnly);
    open.reset();
  }

  std::shared_ptr<BlobWriter> startBlob(BlobType type, Descriptor descriptor) {
    endOpenBlob();
    open = std::make_shared<State::OpenBlob>(type, std::move(descriptor));
    return {open, &open->writer};
  }
};

Writer::Writer(std::ostream& out) : state_(std::make_unique<State>(out)) { state_->writeHeader(format::FilePrefix()); }

Writer::Writer(Writer&&) noexcept = default;

Writer::~Writer() {
  if (!state_ || std::uncaught_exceptions() > state_->exceptionsAtStart) return;
  try {
    close();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the archive lacks its end blob, so no reader accepts it.
  }
}

std::shared_ptr<BlobWriter> Writer::createExecutable(const std::string& name, bool compress) {
  if (name.empty()) throw Error("an executable needs a name");
  if (compress) throw Error("compressed executables are not supported");
  return state_->startBlob(BlobType::kExecutable, {.executable = name});
}

std::shared_ptr<BlobWriter> Writer::createTensorData(const TensorDataInfo& info) {
  return state_->startBlob(BlobType::kTensorData, describe(info));
}

std::shared_ptr<BlobWriter> Writer::createOpaqueBlob(const std::string& name, const std::string& executable) {
  return state_->startBlob(BlobType::kOpaque, {.executable = executable, .name = name});
}

void Writer::write(const TensorDataInfo& info, const void* data, std::size_t size) {
  state_->endOpenBlob();
  state_->writeBlob(BlobType::kTensorData, describe(info), {static_cast<const std::byte*>(data), size});
}

void Writer::write(const Metadata& metadata) {
  state_->endOpenBlob();
  state_->writeBlob(BlobType::kMetadata, {.executable = metadata.executable(), .metadata = metadata}, {});
}

void Writer::close() {
  if (state_->closed) return;
  state_->endOpenBlob();
  state_->closed = true;
  state_->writeBlob(BlobType::kEnd, {}, {});
  state_->out.flush();
  state_->checkStream();
}

}  // namespace popef
