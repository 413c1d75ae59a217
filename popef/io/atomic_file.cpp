#include "popef/io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <format>
#include <random>
#include <system_error>

#include "popef/Types.hpp"

namespace popef::io {

std::filesystem::path uniquePathIn(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / std::format(".poprt-{:08x}{:08x}.tmp", random(), random());
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  stream_.exceptions(std::ios::badbit);  // Lets the errors of xsputn() through.
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file_ = FileDescriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file_) failWithErrno();
    return;
  }

  std::error_code error;
  destination_ = exists ? std::filesystem::canonical(path, error) : std::filesystem::absolute(path, error);
  if (error) throw Error(std::format("cannot write '{}': {}", path, error.message()));

  // A file without a name vanishes even if the process is killed. Not every system offers them.
  constexpr mode_t kMode = 0666;
  if (::access("/proc/self/fd", X_OK) == 0) {
    file_ = FileDescriptor(::open(destination_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode));
  }
  if (!file_) {
    temporary_ = uniquePathIn(destination_.parent_path());
    file_ = FileDescriptor(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode));
    if (!file_) failWithErrno();
  }
  if (exists) ::fchmod(file_.get(), existing.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::close() {
  if (!file_) return;
  if (temporary_.empty() && !destination_.empty()) {
    temporary_ = uniquePathIn(destination_.parent_path());
    const std::string unnamed = std::format("/proc/self/fd/{}", file_.get());
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) failWithErrno();
  }
  // A network file system may report a full disk only on closing.
  if (::close(file_.release()) != 0) failWithErrno();
}

void AtomicFile::commit() {
  close();
  if (!destination_.empty() && ::rename(temporary_.c_str(), destination_.c_str()) != 0) failWithErrno();
  temporary_.clear();
}

std::streamsize AtomicFile::xsputn(const char* data, std::streamsize size) {
  // Linux caches a file in pieces as large as the writes were, and maps a whole piece at a touch. So large a block is
  // often a table, of which a reader touches little.
  const std::streamsize piece = size >= (32 << 20) ? 64 << 10 : size;
  for (std::streamsize done = 0; done < size;) {
    const ssize_t written = ::write(file_.get(), data + done, static_cast<std::size_t>(std::min(piece, size - done)));
    if (written < 0 && errno != EINTR) failWithErrno();
    if (written > 0) done += written;
  }
  return size;
}

AtomicFile::int_type AtomicFile::overflow(int_type character) {
  if (character != traits_type::eof()) {
    const char byte = traits_type::to_char_type(character);
    xsputn(&byte, 1);
  }
  return traits_type::not_eof(character);
}

void AtomicFile::failWithErrno() const {
  throw Error(std::format("cannot write '{}': {}", path_, std::generic_category().message(errno)));
}

}  // namespace popef::io
