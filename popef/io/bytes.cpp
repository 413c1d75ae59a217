#include "popef/io/bytes.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <istream>
#include <new>
#include <utility>

namespace popef::io {

std::shared_ptr<std::byte> allocate(std::size_t size) {
  constexpr std::align_val_t kCacheLine{64};
  return {static_cast<std::byte*>(::operator new(size, kCacheLine)),
          [](std::byte* data) { ::operator delete(data, kCacheLine); }};
}

std::shared_ptr<std::byte> allocateLarge(std::size_t size) {
  if (size < kHugePageBytes) return allocate(size);
  const std::size_t length = size + kHugePageBytes;  // A huge page starts at a multiple of its size.
  void* mapped = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::byte* start = static_cast<std::byte*>(mapped) + -reinterpret_cast<std::uintptr_t>(mapped) % kHugePageBytes;
  ::madvise(start, size, MADV_HUGEPAGE);
  return {start, [mapped, length](std::byte*) { ::munmap(mapped, length); }};
}

Bytes Bytes::copyOf(const void* data, std::size_t size) {
  const std::shared_ptr<std::byte> copy = allocate(size);
  std::copy_n(static_cast<const std::byte*>(data), size, copy.get());
  return {copy, size};
}

Bytes readStream(std::istream& in, std::size_t limit) {
  // The stream's own buffer is read, so that reaching its end does not trip the caller's exception mask.
  std::size_t capacity = std::min<std::size_t>(limit, 1 << 16);
  std::shared_ptr<std::byte> data = allocate(capacity);
  std::size_t size = 0;
  while (size < limit) {
    if (size == capacity) {
      capacity = std::min(limit, 2 * capacity);
      const std::shared_ptr<std::byte> smaller = std::exchange(data, allocate(capacity));
      std::copy_n(smaller.get(), size, data.get());
    }
    const std::streamsize got =
        in.rdbuf()->sgetn(reinterpret_cast<char*>(data.get() + size), static_cast<std::streamsize>(capacity - size));
    if (got <= 0) break;
    size += static_cast<std::size_t>(got);
  }
  return {data, size};
}

bool isGitLfsPointer(const Bytes& file) { return file.text().starts_with("version https://git-lfs"); }

}  // namespace popef::io
