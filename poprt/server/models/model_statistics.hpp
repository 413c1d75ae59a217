#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace poprt::server {

/// Of one version of a model, since it was loaded. The times are wall-clock sums over requests.
struct ModelStatistics {
  using Duration = std::chrono::nanoseconds;

  /// Triton's reasons for a failure.
  enum Reason { kRejected, kCancelled, kBackend, kOther, kReasonCount };

  /// The upper ends of the histogram's buckets, in seconds. One more bucket takes the rest.
  static constexpr auto kLatencyBounds =
      std::to_array({0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0});

  uint64_t successes = 0;
  uint64_t rows = 0;
  uint64_t batches = 0;
  uint64_t pending = 0;
  std::array<uint64_t, kReasonCount> failures{};
  std::array<uint64_t, kLatencyBounds.size() + 1> latencies{};
  std::chrono::system_clock::time_point lastRequest;

  Duration failing{};
  Duration succeeding{};  // The next four are its parts.
  Duration reading{};
  Duration waiting{};
  Duration computing{};
  Duration writing{};
  Duration loading{};
};

}  // namespace poprt::server
