#pragma once

#include <filesystem>
#include <string>

namespace popef::io {

/// A name that no other process will choose. Whatever is written there goes when this does, unless it has been kept. A
/// mapping of it stays valid.
class TemporaryFile {
 public:
  /// In the system's temporary folder.
  TemporaryFile();
  explicit TemporaryFile(const std::filesystem::path& folder);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const std::string& path() const { return path_; }
  /// Renames it, within its file system.
  void keepAs(const std::filesystem::path& destination) const;

 private:
  std::string path_;
};

}  // namespace popef::io
