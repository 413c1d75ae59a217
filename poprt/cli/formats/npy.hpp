// NumPy's file format for one array.
#pragma once

#include <ostream>
#include <string>

#include "popef/Types.hpp"
#include "popef/io/bytes.hpp"

namespace poprt::cli::formats {

/// Dense, row-major and little-endian.
struct Array {
  popef::TensorInfo info;
  popef::io::Bytes data;
};

/// Converts from Fortran order and from big-endian.
Array parseNpy(const popef::io::Bytes& file);
Array readNpy(const std::string& path);

void writeNpy(const Array& array, std::ostream& out);

/// How a tensor travels in a file. Types that NumPy lacks are unsigned integers with ONNX's raw bytes: of the same
/// shape, or flat if elements share bytes.
popef::TensorInfo asStoredInNpy(const popef::TensorInfo& info);

}  // namespace poprt::cli::formats
