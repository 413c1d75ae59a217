#pragma once

#include <stdexcept>

namespace poprt {

/// The base of all that PopRT throws, apart from the archive layer's popef::Error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace poprt
