#pragma once

#include <memory>
#include <string>

#include "poprt/server/service.hpp"

namespace poprt::server {

/// Serves inference.GRPCInferenceService with callbacks, so that no call holds a thread.
class GrpcServer {
 public:
  /// Listens at once, or throws. `host` is an address, as a URL has it.
  GrpcServer(Service& service, const std::string& host);
  GrpcServer(const GrpcServer&) = delete;
  GrpcServer& operator=(const GrpcServer&) = delete;
  ~GrpcServer();

  int port() const;

  /// Ends the calls whose clients have not taken an answer within the idle time.
  void cancelStalled();

  /// Stops listening, and returns once every request that it has read is answered. At the deadline it cancels the rest.
  void drain(Clock::time_point deadline);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace poprt::server
