#pragma once

#include <format>
#include <string>

namespace poprt {
namespace base {

std::string formatOutOfLine(std::string_view format, std::format_args arguments);

}  // namespace base

/// std::format, whose machinery would otherwise add three seconds to compiling each file that calls it.
template <typename... Args>
std::string formatted(std::format_string<const Args&...> format, const Args&... arguments) {
  return base::formatOutOfLine(format.get(), std::make_format_args(arguments...));
}

}  // namespace poprt
