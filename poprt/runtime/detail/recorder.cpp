#include "poprt/runtime/detail/recorder.hpp"

#include <algorithm>
#include <cmath>

namespace poprt::runtime::detail {

void Recorder::noteRequest(const RequestTracepoint& request) {
  const std::chrono::duration<float, std::nano> latency = request.finished - request.submitted;
  const auto bucket = static_cast<std::size_t>(kBucketsPerDoubling * std::log2(std::max(latency.count(), 1.0F)));
  const std::scoped_lock lock(mutex_);
  ++(request.failed ? totals_.failedRequests : totals_.requests);
  if (!request.failed) ++latencies_[std::min(bucket, latencies_.size() - 1)];
  if (!tracepointLimit_) return;
  if (*tracepointLimit_ != 0 && tracepoints_.size() == *tracepointLimit_) tracepoints_.pop_front();
  tracepoints_.push_back(request);
}

void Recorder::noteBatch(double fill, int64_t cycles) {
  const std::scoped_lock lock(mutex_);
  ++totals_.batches;
  totals_.simulatedCycles += cycles;
  fillSum_ += fill;
}

void Recorder::noteReset() {
  const std::scoped_lock lock(mutex_);
  ++totals_.deviceResets;
}

RunnerStatistics Recorder::statistics() const {
  const std::scoped_lock lock(mutex_);
  RunnerStatistics statistics = totals_;
  if (totals_.batches > 0) statistics.batchFill = fillSum_ / totals_.batches;
  statistics.latencyP50 = percentile(0.5);
  statistics.latencyP90 = percentile(0.9);
  statistics.latencyP99 = percentile(0.99);
  return statistics;
}

std::vector<RequestTracepoint> Recorder::tracepoints() const {
  const std::scoped_lock lock(mutex_);
  return {tracepoints_.begin(), tracepoints_.end()};
}

std::chrono::nanoseconds Recorder::percentile(double share) const {
  if (totals_.requests == 0) return {};
  std::size_t bucket = 0;
  for (uint64_t seen = latencies_[0]; seen < share * totals_.requests;) seen += latencies_[++bucket];
  return std::chrono::nanoseconds(std::llround(std::exp2((bucket + 0.5) / kBucketsPerDoubling)));
}

}  // namespace poprt::runtime::detail
