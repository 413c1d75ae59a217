#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>

#include "poprt/server/protocol/messages.hpp"

namespace poprt::server {

struct JsonBody {
  std::string bytes;
  std::optional<std::size_t> jsonBytes;  // If binary tensors follow the JSON.
};

/// JSON has no NaN or infinity, so those become the strings "NaN", "Infinity" and "-Infinity".
JsonBody writeJsonResponse(const InferResponse& response);

std::string toJson(const google::protobuf::Message& message);
std::string errorAsJson(std::string_view message);

}  // namespace poprt::server
