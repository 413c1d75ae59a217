// The bytes of an archive, as docs/archive-format.md specifies them.
//
//   FilePrefix | blob | blob | ... | end blob
//   blob = BlobHeader | descriptor | zeros to a multiple of 64 | data | zeros to a multiple of 64
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include <xxhash.h>

namespace popef::format {

static_assert(std::endian::native == std::endian::little, "the structures below are copied as they are");

constexpr std::size_t kAlignment = 64;
constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'O', 'P', 'E', 'F', '\r', '\n'};
constexpr std::uint32_t kVersion = 2;

/// Never changes, so that any release can tell which version it is looking at.
struct FilePrefix {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  std::array<std::byte, 44> reserved{};
  std::uint64_t checksum = 0;
};

enum class BlobType : std::uint32_t { kEnd = 0, kMetadata = 1, kExecutable = 2, kTensorData = 3, kOpaque = 4 };

struct BlobHeader {
  BlobType type = BlobType::kEnd;
  std::uint32_t index = 0;  // The blob's position in its file, which shows when a whole blob was lost.
  std::uint64_t descriptorSize = 0;
  std::uint64_t dataSize = 0;
  std::uint64_t descriptorChecksum = 0;
  std::uint64_t dataChecksum = 0;
  std::array<std::byte, 16> reserved{};
  std::uint64_t checksum = 0;
};

static_assert(sizeof(FilePrefix) == kAlignment && sizeof(BlobHeader) == kAlignment);

constexpr std::size_t paddingAfter(std::size_t size) { return (kAlignment - size % kAlignment) % kAlignment; }

inline std::uint64_t checksumOf(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

/// The value that belongs in the last field of a FilePrefix or a BlobHeader.
template <typename Header>
std::uint64_t headerChecksum(const Header& header) {
  return checksumOf(std::as_bytes(std::span(&header, 1)).first(offsetof(Header, checksum)));
}

}  // namespace popef::format
