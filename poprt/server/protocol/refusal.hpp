#pragma once

#include <exception>
#include <string>

#include "runtime/base/fail.hpp"

namespace poprt::server {

/// Why a request gets no answer. Each front end has a code of its own for each.
enum class Status {
  kInvalid,
  kUnauthenticated,
  kForbidden,
  kNotFound,
  kWrongMethod,
  kTooLarge,
  kUnsupported,
  kOverloaded,
  kCancelled,
  kInternal,
  kUnavailable,
  kDeadline,
};

class Refusal : public Error {
 public:
  /// The message may quote a client, so it is cut to a length that a header holds, and made valid UTF-8.
  Refusal(Status status, const std::string& message);

  /// A plain Error is the request's own fault.
  static Refusal of(const std::exception_ptr& failure);

  Status status() const { return status_; }

 private:
  Status status_;
};

template <typename... Args>
[[noreturn]] void refuse(Status status, std::format_string<const Args&...> format, const Args&... arguments) {
  throw Refusal(status, formatted(format, arguments...));
}

}  // namespace poprt::server
