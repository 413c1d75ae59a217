#include "popef/io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <format>
#include <random>
#include <system_error>

#include "popef/Types.hpp"

namespace popef::io {
namespace {

/// A path in `folder` that no other process will choose.
std::filesystem::path uniquePathIn(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / std::format(".poprt-{:08x}{:08x}.tmp", random(), random());
}

/// Where a file that does not exist yet would be made: a link may lead there.
std::filesystem::path endOfLinks(const std::string& path, std::error_code& error) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::filesystem::path end = std::filesystem::absolute(path, error);
  std::error_code missing;
  for (int links = 0; !error && std::filesystem::is_symlink(end, missing); ++links) {
    end = end.parent_path() / std::filesystem::read_symlink(end, error);
    if (links == kMostLinks) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  return end;
}

}  // namespace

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
  destination_ = exists ? std::filesystem::canonical(path, error) : endOfLinks(path, error);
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
  // Otherwise the rename could reach the disk before the data, and a power cut would lose both files. EINVAL comes from
  // a file system that cannot sync.
  if (!destination_.empty() && ::fsync(file_.get()) != 0 && errno != EINVAL) failWithErrno();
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
  if (destination_.empty()) return;
  if (::rename(temporary_.c_str(), destination_.c_str()) != 0) failWithErrno();
  temporary_.clear();
  // This makes the rename last. If it fails, a power cut at worst brings the old file back.
  const FileDescriptor folder(::open(destination_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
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
  // The disk starts on a large block while the next is being made, which leaves little for close() to wait for.
  if (size >= (1 << 20)) ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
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
