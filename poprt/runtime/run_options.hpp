#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace poprt::runtime {

/// Stops the requests that carry it, from any thread. Its copies are one and the same.
class Cancellation {
 public:
  void cancel() const { *isCancelled_ = true; }
  bool isCancelled() const { return *isCancelled_; }

  // With no move, which would leave one without a flag.
  Cancellation() = default;
  Cancellation(const Cancellation&) = default;
  Cancellation& operator=(const Cancellation&) = default;

 private:
  std::shared_ptr<std::atomic<bool>> isCancelled_ = std::make_shared<std::atomic<bool>>(false);
};

/// For one request. It can be stopped while it waits, and between the steps of a batch that it has to itself. It then
/// fails with a poprt::DeadlineError or a poprt::CancelledError, and writes no output.
struct RunOptions {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::optional<Cancellation> cancellation;

  /// Random operators give the same draws in all requests with this seed. Without it, each request has others.
  std::optional<std::uint64_t> seed;

  /// Asked between steps, and while `run` waits, on any of those threads. From when it is true, the request counts as
  /// cancelled. It must be quick, and may neither throw nor use the runner.
  std::function<bool()> isInterrupted;

  /// A free device takes a batch of the highest priority that has one. Each priority has its own batches, and its own
  /// room in the queue. Above 0, a request never waits for company.
  int priority = 0;
};

}  // namespace poprt::runtime
