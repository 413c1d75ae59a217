#pragma once

#include <optional>

#include "popef/Reader.hpp"
#include "popef/io/bytes.hpp"

namespace popef {

struct BlobReader::Contents {
  io::Bytes bytes;
  std::optional<std::uint64_t> checksum;  // Bytes that have never left the process have none.
  std::string label;                      // Names the file and the blob in errors.
  bool isMapped = false;
};

}  // namespace popef
