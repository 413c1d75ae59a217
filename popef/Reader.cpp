#include "popef/Reader.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <format>
#include <iterator>

#include "popef/blob_contents.hpp"
#include "popef/descriptors.hpp"
#include "popef/io/input_file.hpp"
#include "popef/layout.hpp"

namespace popef {

using format::BlobHeader;
using format::BlobType;
using format::FilePrefix;

namespace {

class BytesStream : private std::streambuf, public std::istream {
 public:
  explicit BytesStream(io::Bytes bytes) : std::istream(this), bytes_(std::move(bytes)) {
    char* begin = const_cast<char*>(bytes_.text().data());  // The get area is never written.
    setg(begin, begin, begin + bytes_.size());
  }

 private:
  std::streampos seekoff(std::streamoff offset, seekdir from, openmode /*which*/) override {
    if (from == cur) offset += gptr() - eback();
    if (from == end) offset += egptr() - eback();
    if (offset < 0 || offset > egptr() - eback()) return -1;
    setg(eback(), eback() + offset, egptr());
    return offset;
  }
  std::streampos seekpos(std::streampos position, openmode which) override { return seekoff(position, beg, which); }

  io::Bytes bytes_;
};

bool startsAsArchive(const io::Bytes& bytes) {
  return bytes.text().starts_with(std::string_view(format::kMagic.data(), format::kMagic.size()));
}

/// Takes the parts of an archive in order, and checks each before it is used.
class Cursor {
 public:
  explicit Cursor(io::Bytes archive) : archive_(std::move(archive)) {}

  bool atEnd() const { return offset_ == archive_.size(); }

  void takePrefix() {
    const std::string_view rest = archive_.text().substr(offset_);
    const std::string_view magic(format::kMagic.data(), format::kMagic.size());
    if (!magic.starts_with(rest.substr(0, magic.size()))) {
      if (offset_ > 0) throw Error(std::format("damaged: unexpected data after the end, at byte {}", offset_));
      if (io::isGitLfsPointer(archive_)) throw Error(std::string(io::kGitLfsAdvice));
      throw Error("not a PopEF archive of this PopRT, or damaged; compile the ONNX model with `poprt compile`");
    }
    // The version comes before the checksum: only a reader of that version can say what is damaged.
    const auto prefix = peek<FilePrefix>();
    if (prefix.version > format::kVersion) {
      throw Error(std::format("format version {} is newer than this PopRT reads (up to {}); upgrade, or compile again",
                              prefix.version, format::kVersion));
    }
    takeHeader<FilePrefix>();
  }

  template <typename Header>
  Header takeHeader() {
    const auto header = peek<Header>();
    if (header.checksum != format::headerChecksum(header)) {
      throw Error(std::format("damaged: the header at byte {} does not match its checksum", offset_));
    }
    offset_ += sizeof(Header);
    return header;
  }

  io::Bytes takePadded(std::uint64_t size) {
    require(size);
    io::Bytes bytes = archive_.slice(offset_, size);
    offset_ += size;
    require(format::paddingAfter(size));
    for (; offset_ % format::kAlignment != 0; ++offset_) {
      if (archive_.data()[offset_] != std::byte{0}) {
        throw Error(std::format("damaged: the padding at byte {} is not zero", offset_));
      }
    }
    return bytes;
  }

 private:
  void require(std::uint64_t size) const {
    if (size > archive_.size() - offset_) {
      throw Error(std::format("truncated: it ends early, after {} bytes", archive_.size()));
    }
  }

  template <typename Header>
  Header peek() const {
    require(sizeof(Header));
    Header header;
    std::memcpy(&header, archive_.data() + offset_, sizeof(Header));
    return header;
  }

  io::Bytes archive_;
  std::size_t offset_ = 0;
};

/// Whether the operator has promised that no archive is written into while it is in use.
bool operatorAsksToShare() {
  const char* setting = std::getenv("POPRT_SHARE_WEIGHTS");
  const std::string_view text = setting == nullptr ? "" : setting;
  if (!text.empty() && text != "0" && text != "1")
    throw Error(std::format("POPRT_SHARE_WEIGHTS must be 0 or 1, not '{}'", text));
  return text == "1";
}

template <typename T>
void moveToEnd(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

const void* BlobReader::data() const { return contents_ ? contents_->bytes.data() : nullptr; }

std::size_t BlobReader::size() const { return contents_ ? contents_->bytes.size() : 0; }

std::unique_ptr<std::istream> BlobReader::getStandaloneDataStream() const {
  return std::make_unique<BytesStream>(contents_ ? contents_->bytes : io::Bytes());
}

void BlobReader::verifyChecksum() const {
  if (contents_ && contents_->checksum && format::checksumOf(contents_->bytes.span()) != contents_->checksum) {
    throw Error(std::format("{} does not match its checksum", contents_->label));
  }
  // So large a blob is often a table, of which requests read little. What they do read is mapped again, in small pages.
  constexpr std::size_t kLarge = std::size_t{32} << 20;
  if (contents_ && contents_->isMapped && size() >= kLarge) {
    const std::size_t intoPage = reinterpret_cast<std::uintptr_t>(data()) % ::getpagesize();
    for (const int advice : {MADV_NOHUGEPAGE, MADV_DONTNEED}) {
      ::madvise(const_cast<std::byte*>(contents_->bytes.data()) - intoPage, size() + intoPage, advice);
    }
  }
}

struct Reader::Blobs {
  std::vector<Metadata> metadata;
  std::vector<ExecutableReader> executables;
  std::vector<TensorReader> tensors;
  std::vector<OpaqueReader> opaques;

  void parse(const io::Bytes& archive, const std::string& source, bool isMapped) {
    Blobs found;
    try {
      if (archive.size() == 0) throw Error("it is empty");
      // Archives may be concatenated.
      for (Cursor cursor(archive); !cursor.atEnd();) {
        cursor.takePrefix();
        for (std::uint32_t index = 0; found.takeBlob(cursor, index, source, isMapped);) ++index;
      }
    } catch (const Error& error) {
      throw Error(std::format("{}: {}", source, error.what()));
    }
    moveToEnd(found.metadata, metadata);
    moveToEnd(found.executables, executables);
    moveToEnd(found.tensors, tensors);
    moveToEnd(found.opaques, opaques);
  }

  /// Returns false after the end blob.
  bool takeBlob(Cursor& cursor, std::uint32_t index, const std::string& source, bool isMapped) {
    const auto header = cursor.takeHeader<BlobHeader>();
    if (header.index != index) throw Error(std::format("damaged: blob {} is missing or out of place", index));
    const io::Bytes descriptorBytes = cursor.takePadded(header.descriptorSize);
    const io::Bytes data = cursor.takePadded(header.dataSize);
    if (format::checksumOf(descriptorBytes.span()) != header.descriptorChecksum ||
        (header.type != BlobType::kTensorData && format::checksumOf(data.span()) != header.dataChecksum)) {
      throw Error(std::format("damaged: blob {} does not match its checksum", index));
    }
    // Types that a later release adds are skipped.
    if (header.type != BlobType::kEnd && header.type <= BlobType::kOpaque) {
      const std::string label = std::format("{}: damaged: the data of blob {}", source, index);
      add(header.type, format::decode(descriptorBytes.span()),
          std::make_shared<BlobReader::Contents>(data, header.dataChecksum, label, isMapped));
    }
    return header.type != BlobType::kEnd;
  }

  void add(BlobType type, format::Descriptor descriptor, const std::shared_ptr<BlobReader::Contents>& contents) {
    if (type == BlobType::kMetadata) {
      if (!descriptor.metadata) throw Error("a metadata blob is empty");
      metadata.push_back(std::move(*descriptor.metadata));
    } else if (type == BlobType::kExecutable) {
      executables.emplace_back(contents).name = std::move(descriptor.executable);
    } else if (type == BlobType::kOpaque) {
      OpaqueReader& opaque = opaques.emplace_back(contents);
      opaque.name = std::move(descriptor.name);
      opaque.executable = std::move(descriptor.executable);
    } else {
      if (!descriptor.tensorInfo || std::cmp_not_equal(descriptor.tensorInfo->sizeInBytes(), contents->bytes.size())) {
        throw Error(std::format("the size of tensor '{}' does not match its shape", descriptor.name));
      }
      TensorDataInfo& info = tensors.emplace_back(contents).info;
      info.setName(std::move(descriptor.name));
      info.setExecutable(std::move(descriptor.executable));
      info.setTensorInfo(std::move(*descriptor.tensorInfo));
    }
  }
};

TensorReader TensorReader::copyOf(const TensorDataInfo& info, const void* data) {
  const io::Bytes bytes = io::Bytes::copyOf(data, info.tensorInfo().sizeInBytes());
  TensorReader tensor(std::make_shared<Contents>(bytes));
  tensor.info = info;
  return tensor;
}

Reader::Reader() : blobs_(std::make_unique<Blobs>()) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

void Reader::parseFile(const std::string& path) {
  const io::InputFile file(path);
  const std::string source = std::format("archive '{}'", path);
  if (operatorAsksToShare() || file.isImmutable()) return blobs_->parse(file.map(), source, true);
  // The start of a file that is no archive is enough to refuse it, however large the rest.
  const io::Bytes start = file.read(0, std::min(file.size(), sizeof(FilePrefix)));
  blobs_->parse(startsAsArchive(start) ? file.readShared() : start, source, false);
}

void Reader::parseStream(const std::shared_ptr<std::istream>& in, std::streamoff size) {
  if (!in || !*in) throw Error("the archive's stream is not readable");
  if (size < 0) throw Error(std::format("cannot read {} bytes from a stream", size));
  const io::Bytes archive = io::readStream(*in, size > 0 ? static_cast<std::size_t>(size) : SIZE_MAX);
  if (std::cmp_less(archive.size(), size)) {
    throw Error(std::format("archive in a stream: truncated: it has {} of {} bytes", archive.size(), size));
  }
  blobs_->parse(archive, "archive in a stream", false);
}

const std::vector<Metadata>& Reader::metadata() const { return blobs_->metadata; }
const std::vector<ExecutableReader>& Reader::executables() const { return blobs_->executables; }
const std::vector<TensorReader>& Reader::tensors() const { return blobs_->tensors; }
const std::vector<OpaqueReader>& Reader::opaqueBlobs() const { return blobs_->opaques; }

}  // namespace popef
