#pragma once

#include <memory>
#include <string>

#include "poprt/server/service.hpp"

namespace poprt::server {

/// Serves all connections on one thread, which never waits for any of them.
class HttpServer {
 public:
  /// Listens at once. Throws if it cannot, or if the certificate or the key is bad.
  explicit HttpServer(Service& service);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  /// Waits for the end of `drain`, which it starts with no time left if nobody has.
  ~HttpServer();

  /// As a URL has it, such as "127.0.0.1" or "[::1]".
  std::string host() const;
  int port() const;
  bool isOnLoopback() const;

  /// Stops listening, and closes each connection once it is idle. At the deadline it cancels the rest.
  void drain(Clock::time_point deadline);
  void awaitDrained();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace poprt::server
