#pragma once

#include <cstddef>
#include <memory>
#include <ostream>
#include <string>

#include "popef/Types.hpp"

namespace popef {

/// Takes the contents of one blob. It is open until its Writer starts another blob or is closed.
class BlobWriter {
 public:
  explicit BlobWriter(std::ostream& contents) : stream(contents) {}

  std::ostream& stream;
};

/// Writes one archive to a stream, which need not be seekable and must outlive the Writer.
class Writer {
 public:
  explicit Writer(std::ostream& out);
  Writer(Writer&&) noexcept;
  Writer& operator=(Writer&&) = delete;

  /// Closes the archive unless an exception is passing, so that an abandoned archive reads as truncated.
  ~Writer();

  /// These hold the blob in memory until it ends. Compression is not supported, because blobs are used in place.
  std::shared_ptr<BlobWriter> createExecutable(const std::string& name, bool compress = false);
  std::shared_ptr<BlobWriter> createTensorData(const TensorDataInfo& info);
  std::shared_ptr<BlobWriter> createOpaqueBlob(const std::string& name, const std::string& executable);

  /// Writes tensor data without holding a copy.
  void write(const TensorDataInfo& info, const void* data, std::size_t size);
  void write(const Metadata& metadata);

  /// Ends the archive and flushes the stream. Unlike the destructor, it reports a failure.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace popef
