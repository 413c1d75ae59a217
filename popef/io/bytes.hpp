// Shared blocks of bytes, from the heap or from a file.
#pragma once

#include <cstddef>
#include <cstring>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace popef::io {

/// An immutable block of bytes. Copies and slices share it and keep it alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const std::byte> data, std::size_t size) : data_(std::move(data)), size_(size) {}

  /// Bytes that the caller keeps alive.
  static Bytes borrow(const void* data, std::size_t size) {
    return {{std::shared_ptr<void>(), static_cast<const std::byte*>(data)}, size};
  }
  static Bytes copyOf(const void* data, std::size_t size);

  const std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  bool isBorrowed() const { return data_.use_count() == 0; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }
  Bytes slice(std::size_t offset, std::size_t size) const { return {{data_, data() + offset}, size}; }

  template <typename T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), size_ / sizeof(T)};
  }

 private:
  std::shared_ptr<const std::byte> data_;
  std::size_t size_ = 0;
};

/// Uninitialised memory, aligned to a cache line.
std::shared_ptr<std::byte> allocate(std::size_t size);

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// The same, but from that size on it is in huge pages, and goes back to the system when it is freed. Filling new
/// memory costs mostly page faults, and those need 512 times fewer.
std::shared_ptr<std::byte> allocateLarge(std::size_t size);

/// From memory of any alignment. FlatBuffers' verifier does not check that of a vector's elements.
template <typename T>
std::vector<T> copyElements(const void* data, std::size_t count) {
  std::vector<T> elements(count);
  if (count > 0) std::memcpy(elements.data(), data, count * sizeof(T));
  return elements;
}

/// Reads to the end of the stream, or `limit` bytes if that comes first.
Bytes readStream(std::istream& in, std::size_t limit);

/// Cloning a repository without Git LFS leaves a short text in place of each large file.
bool isGitLfsPointer(const Bytes& file);
constexpr std::string_view kGitLfsAdvice = "it is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`";

}  // namespace popef::io
