#include "popef/io/input_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <format>
#include <future>
#include <map>
#include <mutex>
#include <system_error>

#include "popef/Types.hpp"

namespace popef::io {
namespace {

constexpr std::string_view kChanged = "it changed while it was being read; try again once it has been saved";

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(const std::string& path)
    : path_(path), file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_) failWithErrno();
  version_ = currentVersion();
}

InputFile::InputFile(const std::string& path, const Version& expected) : InputFile(path) {
  if (version_ != expected) fail(kChanged);
}

InputFile::Version InputFile::currentVersion() const {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0) failWithErrno();
  if (!S_ISREG(status.st_mode)) fail(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

void InputFile::readInto(std::byte* data, std::size_t offset, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const ssize_t got = ::pread(file_.get(), data + done, size - done, static_cast<off_t>(offset + done));
    if (got == 0) fail(kChanged);
    if (got < 0 && errno != EINTR) failWithErrno();
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  if (currentVersion() != version_) fail(kChanged);
}

Bytes InputFile::read(std::size_t offset, std::size_t size) const {
  // One core copies at a fraction of the memory's speed. std::async does the work here if it cannot start a thread.
  constexpr std::size_t kMostThreads = 4;
  const std::size_t share = std::max<std::size_t>(size / kMostThreads / kHugePageBytes + 1, 8) * kHugePageBytes;
  const std::shared_ptr<std::byte> data = allocateLarge(size);
  const auto readShare = [&](std::size_t start) {
    readInto(data.get() + start, offset + start, std::min(share, size - start));
  };
  std::vector<std::future<void>> others;
  for (std::size_t start = share; start < size; start += share) others.push_back(std::async(readShare, start));
  readShare(0);
  for (std::future<void>& other : others) other.get();
  return {data, size};
}

bool InputFile::equals(const Bytes& bytes) const {
  std::vector<std::byte> piece(std::min(size(), kHugePageBytes / 8));
  for (std::size_t offset = 0; offset < size(); offset += piece.size()) {
    const std::size_t count = std::min(piece.size(), size() - offset);
    readInto(piece.data(), offset, count);
    if (std::memcmp(piece.data(), bytes.data() + offset, count) != 0) return false;
  }
  return true;
}

// The version only suggests a copy: a file's time moves in ticks, and can be set back.
Bytes InputFile::readShared() const {
  static auto& copies = *new std::map<Version, std::weak_ptr<const Bytes>>;
  static std::mutex mutex;
  // Nobody waits for the lock, because after fork() its holder may be gone. At worst a copy is not shared.
  std::shared_ptr<const Bytes> copy;
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) copy = copies[version_].lock();
  if (!copy || !equals(*copy)) copy = std::make_shared<Bytes>(read());
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    copies[version_] = copy;
  }
  return {{copy, copy->data()}, copy->size()};
}

bool InputFile::isImmutable() const {
  constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK;
  if (const int seals = ::fcntl(file_.get(), F_GET_SEALS); seals >= 0 && (seals & kSeals) == kSeals) return true;

  constexpr uint64_t kVerity = 0x100000;  // STATX_ATTR_VERITY, and below EROFS_SUPER_MAGIC_V1, of newer headers.
  struct statx status{};
  if (::statx(file_.get(), "", AT_EMPTY_PATH, 0, &status) == 0 &&
      (status.stx_attributes & (STATX_ATTR_IMMUTABLE | kVerity)) != 0)
    return true;

  constexpr int64_t kErofs = 0xE0F5E1E2;
  struct statfs system{};
  return ::fstatfs(file_.get(), &system) == 0 && (system.f_type == SQUASHFS_MAGIC || system.f_type == kErofs);
}

Bytes InputFile::map() const {
  if (size() == 0) return {};
  void* data = ::mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (data == MAP_FAILED) failWithErrno();
  return {{static_cast<std::byte*>(data), [size = size()](std::byte* mapped) { ::munmap(mapped, size); }}, size()};
}

void InputFile::fail(std::string_view cause) const { throw Error(std::format("cannot read '{}': {}", path_, cause)); }

void InputFile::failWithErrno() const { fail(std::generic_category().message(errno)); }

}  // namespace popef::io
