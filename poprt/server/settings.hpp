#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "poprt/server/models/model.hpp"

namespace poprt::server {

/// docs/serving.md describes the flag of each.
struct Settings {
  std::vector<std::filesystem::path> sources;
  LoadSettings loading;

  std::string host = "127.0.0.1";
  int httpPort = 8000;
  int grpcPort = 8001;

  std::size_t maxBodyBytes = 256 << 20;
  std::size_t maxMemoryBytes = 1 << 30;
  std::chrono::seconds idleTime{
      120};  // For a client to send a header, or any more of a body, or to take any more of an answer.

  std::string tlsCertificate;  // Both are PEM text, and empty for no TLS.
  std::string tlsKey;
  std::string token;
  bool keepsGoing = false;
  bool allowsLoading = false;
  bool isReplica = false;  // Other servers get some of the same clients' requests.
};

}  // namespace poprt::server
