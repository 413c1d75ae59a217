#pragma once

#include <string>
#include <string_view>

namespace poprt::cli {

/// Escapes control characters, so that a name from a model cannot break a line or steer a terminal.
std::string printable(std::string_view text);

}  // namespace poprt::cli
