#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <queue>
#include <thread>

namespace poprt::runtime::detail {

/// Runs jobs in order on a thread that starts with the first. Destruction waits for all of them.
class JobQueue {
 public:
  JobQueue() = default;
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  ~JobQueue();

  /// The job must not throw.
  void push(std::function<void()> job);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::queue<std::function<void()>> jobs_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace poprt::runtime::detail
