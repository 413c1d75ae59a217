// Throwing errors that say where and what.
#pragma once

#include "poprt/error.hpp"
#include "runtime/base/formatted.hpp"

namespace poprt {

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::format_string<const Args&...> format, const Args&... arguments) {
  throw Error(formatted(format, arguments...));
}

/// Throws an error with another message. An UnboundInputError stays one.
[[noreturn, gnu::cold, gnu::noinline]] inline void failAs(const Error& error, const std::string& message) {
  if (const auto* unbound = dynamic_cast<const UnboundInputError*>(&error))
    throw UnboundInputError(message, unbound->getInputs());
  throw Error(message);
}

/// Runs `action`, and puts `where()` before the message of any Error that it throws.
template <typename Where, typename Action>
decltype(auto) withContext(const Where& where, const Action& action) {  // NOLINT(misc-no-recursion)
  try {
    return action();
  } catch (const Error& error) {
    failAs(error, formatted("{}: {}", where(), error.what()));
  }
}

}  // namespace poprt
