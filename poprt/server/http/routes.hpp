// The paths of the HTTP protocol, apart from connections.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "poprt/server/service.hpp"

namespace poprt::server {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string authorization;  // These four are headers, and empty if absent.
  std::string origin;
  std::string contentEncoding;
  std::string inferenceHeaderLength;
  bool isOverLoopback = false;  // The server listens nowhere else.

  std::shared_ptr<const std::string> body;
  runtime::Cancellation cancellation;
  MemoryBudget::Share* memory = nullptr;
};

struct HttpReply {
  static HttpReply of(const Refusal& refusal);

  int status = 200;
  std::string body = "{}";
  std::vector<std::pair<std::string, std::string>> headers = {{"Content-Type", "application/json"}};
};

/// Throws a Refusal if the header alone rules the request out, so that its body need not be read.
void checkHeader(const Service& service, const HttpRequest& request);

/// For a request that has passed that check. It calls `reply` once, on any thread, and never blocks or throws.
void route(Service& service, const HttpRequest& request, const std::function<void(HttpReply)>& reply);

}  // namespace poprt::server
