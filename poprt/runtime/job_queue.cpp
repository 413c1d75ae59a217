#include "poprt/runtime/job_queue.hpp"

namespace poprt::runtime::detail {

JobQueue::~JobQueue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void JobQueue::push(std::function<void()> job) {
  {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread(&JobQueue::serve, this);
    jobs_.push(std::move(job));
  }
  changed_.notify_one();
}

void JobQueue::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop();
    lock.unlock();
    job();
  }
}

}  // namespace poprt::runtime::detail
