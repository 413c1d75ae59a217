// Reading files that another program may change at any time.
//
// A mapping is no defence against that: it shows whatever is written into the file, and kills the process once the file
// is cut short. So files are copied, unless they cannot change.
#pragma once

#include <cstdint>
#include <string>

#include "popef/io/bytes.hpp"
#include "popef/io/file_descriptor.hpp"

namespace popef::io {

/// A regular file, as it was when it was opened. Each function throws popef::Error when it fails.
class InputFile {
 public:
  /// Tells a file from any other, and from itself after a write.
  struct Version {
    uint64_t device = 0;
    uint64_t inode = 0;
    uint64_t size = 0;
    int64_t modifiedSeconds = 0;
    int64_t modifiedNanoseconds = 0;

    auto operator<=>(const Version&) const = default;
  };

  explicit InputFile(const std::string& path);

  /// Fails unless the path still leads to this version.
  InputFile(const std::string& path, const Version& expected);

  const Version& version() const { return version_; }
  std::size_t size() const { return version_.size; }

  /// A copy of a part that lies within the file. Fails if the file has been written to since it was opened.
  Bytes read(std::size_t offset, std::size_t size) const;
  Bytes read() const { return read(0, size()); }

  /// A copy of the whole file. One that this process still holds is used again, if it equals the file.
  Bytes readShared() const;

  /// Whether the system guarantees that nothing can write to the file. Permissions and read-only mounts do not: root,
  /// or a container's host, can write all the same.
  bool isImmutable() const;

  /// Only for a file that will not change while the bytes live.
  Bytes map() const;

 private:
  Version currentVersion() const;
  void readInto(std::byte* data, std::size_t offset, std::size_t size) const;
  bool equals(const Bytes& bytes) const;
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void failWithErrno() const;

  std::string path_;
  FileDescriptor file_;
  Version version_;
};

}  // namespace popef::io
