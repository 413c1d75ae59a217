#include "popef/io/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "popef/Types.hpp"

namespace popef::io {
namespace {

[[noreturn]] void failToKeepInMemory() {
  throw Error("cannot keep the archive in memory: " + std::generic_category().message(errno));
}

}  // namespace

MemoryFile::MemoryFile() : file_(::memfd_create("popef", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  if (file_) stream_.open(path(), std::ios::binary);
  if (!stream_.is_open()) failToKeepInMemory();
}

std::string MemoryFile::seal() {
  stream_.close();
  if (!stream_ || ::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0)
    failToKeepInMemory();
  return path();
}

std::string MemoryFile::path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

}  // namespace popef::io
