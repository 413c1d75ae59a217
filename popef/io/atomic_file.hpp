#pragma once

#include <filesystem>
#include <ostream>
#include <string>

#include "popef/io/file_descriptor.hpp"

namespace popef::io {

/// A file that takes its place only when it is complete, and on the disk.
///
/// Until commit(), whatever is at the path stays as it is, and afterwards a process that has the old file mapped keeps
/// it. Writes are not buffered, and throw popef::Error when they fail. Devices and pipes are written directly.
class AtomicFile : private std::streambuf {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  std::ostream& stream() { return stream_; }

  /// Finishes writing. Calling it before commit() frees the descriptor, for those who commit many files together.
  void close();
  void commit();

 private:
  std::streamsize xsputn(const char* data, std::streamsize size) override;
  int_type overflow(int_type character) override;
  [[noreturn]] void failWithErrno() const;

  std::string path_;                   // As the user gave it.
  std::filesystem::path destination_;  // With links followed; empty for a device or a pipe.
  std::filesystem::path temporary_;    // Empty while the file has no name.
  FileDescriptor file_;
  std::ostream stream_{this};
};

}  // namespace popef::io
