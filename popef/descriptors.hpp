// Converts blob descriptors to and from FlatBuffers.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "popef/Types.hpp"

namespace popef::format {

struct Descriptor {
  std::string executable;
  std::string name;
  std::optional<TensorInfo> tensorInfo;
  std::optional<Metadata> metadata;
};

std::vector<std::byte> encode(const Descriptor& descriptor);

/// Verifies the bytes before it reads them.
Descriptor decode(std::span<const std::byte> bytes);

}  // namespace popef::format
