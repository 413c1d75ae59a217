// Throwing errors that say where and what.
#pragma once

#include <format>
#include <string>
#include <string_view>

#include "poprt/error.hpp"

namespace poprt {
namespace base {

// Out of line, so that the formatting machinery is compiled once.
[[noreturn]] void throwFormatted(std::string_view format, std::format_args arguments);

}  // namespace base

template <typename... Args>
[[noreturn]] void fail(std::format_string<const Args&...> format, const Args&... arguments) {
  base::throwFormatted(format.get(), std::make_format_args(arguments...));
}

/// Runs `action`, and puts `where()` before the message of any Error that it throws.
template <typename Where, typename Action>
decltype(auto) withContext(const Where& where, const Action& action) {  // NOLINT(misc-no-recursion)
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", where(), error.what());
  }
}

}  // namespace poprt
