#pragma once

#include <memory>
#include <optional>
#include <string>

#include "poprt/server/protocol/messages.hpp"

namespace poprt::server {

/// Reads the body of an HTTP request. With `jsonBytes`, the JSON ends there, and binary tensors follow it.
/// It adds to `request`, whose tensors may point into the body and keep it alive.
void readJsonRequest(const std::shared_ptr<const std::string>& body, std::optional<std::size_t> jsonBytes,
                     InferRequest& request);

}  // namespace poprt::server
