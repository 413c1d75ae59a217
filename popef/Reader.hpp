#pragma once

#include <cstddef>
#include <istream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "popef/Types.hpp"

namespace popef {

/// The contents of one blob. Copies share them, and keep them alive after the Reader has gone.
class BlobReader {
 public:
  struct Contents;

  BlobReader() = default;
  explicit BlobReader(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  /// The bytes in place, aligned to 64.
  const void* data() const;
  std::size_t size() const;

  /// A stream over the bytes with a position of its own.
  std::unique_ptr<std::istream> getStandaloneDataStream() const;

  /// Throws if the bytes do not match their checksum. The Reader has done this for all blobs but tensor data.
  void verifyChecksum() const;

 private:
  std::shared_ptr<const Contents> contents_;
};

class ExecutableReader : public BlobReader {
 public:
  using BlobReader::BlobReader;
  std::unique_ptr<std::istream> getStandaloneExecutableStream() const { return getStandaloneDataStream(); }

  std::string name;
};

class TensorReader : public BlobReader {
 public:
  using BlobReader::BlobReader;

  /// A blob in memory, with a copy of as many bytes as `info` describes.
  static TensorReader copyOf(const TensorDataInfo& info, const void* data);

  TensorDataInfo info;
};

class OpaqueReader : public BlobReader {
 public:
  using BlobReader::BlobReader;

  std::string name;
  std::string executable;
};

/// Collects the blobs of one or more archives. A call that throws adds nothing.
class Reader {
 public:
  Reader();
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  /// Copies the file into memory, so that nothing that happens to it later changes its blobs. It is mapped instead, and
  /// so shared between processes, if it cannot change or if the environment has POPRT_SHARE_WEIGHTS=1.
  void parseFile(const std::string& path);

  /// Copies `size` bytes from the stream's position into memory, or all that remain if `size` is 0.
  void parseStream(const std::shared_ptr<std::istream>& in, std::streamoff size = 0);

  const std::vector<Metadata>& metadata() const;
  const std::vector<ExecutableReader>& executables() const;
  const std::vector<TensorReader>& tensors() const;
  const std::vector<OpaqueReader>& opaqueBlobs() const;

 private:
  struct Blobs;
  std::unique_ptr<Blobs> blobs_;
};

}  // namespace popef
