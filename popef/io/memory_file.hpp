#pragma once

#include <fstream>
#include <string>

#include "popef/io/file_descriptor.hpp"

namespace popef::io {

/// A file in memory, which has no name in any folder and so leaves nothing behind, however the process ends.
class MemoryFile {
 public:
  MemoryFile();

  std::ostream& stream() { return stream_; }

  /// Makes the file immutable. Returns a path that leads to it for as long as this object lives.
  std::string seal();

 private:
  std::string path() const;

  FileDescriptor file_;
  std::ofstream stream_;
};

}  // namespace popef::io
