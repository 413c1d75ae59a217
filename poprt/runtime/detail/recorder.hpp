#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime::detail {

/// Keeps a runner's statistics in a fixed amount of memory, and its tracepoints. Any thread may call it.
class Recorder {
 public:
  /// How many tracepoints to keep, where 0 is all. Nothing keeps none.
  explicit Recorder(std::optional<std::size_t> tracepoints = {}) : tracepointLimit_(tracepoints) {}

  void noteRequest(const RequestTracepoint& request);
  void noteBatch(double fill, int64_t cycles);
  void noteReset();

  /// Without the queue's depth.
  RunnerStatistics statistics() const;
  std::vector<RequestTracepoint> tracepoints() const;

 private:
  // Latencies are counted in buckets of 32 to each doubling, from a nanosecond on.
  static constexpr int kBucketsPerDoubling = 32;
  static constexpr int kDoublings = 48;

  std::chrono::nanoseconds percentile(double share) const;

  const std::optional<std::size_t> tracepointLimit_;
  mutable std::mutex mutex_;
  RunnerStatistics totals_;
  double fillSum_ = 0;
  std::array<uint64_t, std::size_t{kBucketsPerDoubling} * kDoublings> latencies_{};
  std::deque<RequestTracepoint> tracepoints_;
};

}  // namespace poprt::runtime::detail
