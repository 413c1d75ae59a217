#pragma once

#include <string>

#include "poprt/cli/formats/python_literal.hpp"

namespace poprt::cli::formats {

/// Reads a file of one document. A scalar is its text whether it is quoted or not, and a key without a value is an
/// empty list.
Literal readYaml(const std::string& path);

}  // namespace poprt::cli::formats
