#pragma once

#include <chrono>
#include <cstdint>

namespace poprt::runtime {

/// Since the runner was made. A request that is refused for a wrong name or size is not counted.
struct RunnerStatistics {
  uint64_t requests = 0;  ///< That have succeeded.
  uint64_t failedRequests = 0;

  uint64_t batches = 0;          ///< That a device has run to their end.
  double batchFill = 0;          ///< The share of those batches that requests took, from 0 to 1.
  uint64_t simulatedCycles = 0;  ///< Of those batches, as the devices counted them, without host transfers.
  uint64_t deviceResets = 0;

  uint64_t queueDepth = 0;  ///< Batches that are waiting now, with part-filled ones and those of blocked callers.
  uint64_t maxQueueDepth = 0;

  /// Wall-clock time from the call to the result, of the requests that succeeded, to within 2%.
  std::chrono::nanoseconds latencyP50{};
  std::chrono::nanoseconds latencyP90{};
  std::chrono::nanoseconds latencyP99{};
};

/// The wall-clock story of one request.
struct RequestTracepoint {
  std::chrono::steady_clock::time_point submitted;
  std::chrono::steady_clock::time_point started;  ///< When its first batch left the queue.
  std::chrono::steady_clock::time_point finished;
  int64_t size = 0;  ///< In rows if batchingDim is set, and otherwise in batches.
  bool failed = false;
};

}  // namespace poprt::runtime
