#include "runtime/base/thread_pool.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "runtime/base/host_state.hpp"
#include "runtime/base/per_process.hpp"

namespace poprt::base {
namespace {

/// Those of the main thread, since the host may have pinned the calling thread to one.
std::optional<cpu_set_t> cpusOfProcess() {
  cpu_set_t cpus;
  return ::sched_getaffinity(::getpid(), sizeof(cpus), &cpus) == 0 ? std::optional(cpus) : std::nullopt;
}

class ThreadPool {
 public:
  void enqueue(PoolTask& task, int mostThreads) {
    std::unique_lock lock(mutex_);
    if (idle_ == nullptr && std::ssize(workers_) >= mostThreads) return waiting_.push_back(&task);
    Worker& worker = idle_ == nullptr ? startWorker() : *std::exchange(idle_, idle_->nextIdle);
    keepOffThisCpu(worker);
    worker.task = &task;
    lock.unlock();
    worker.hasTask.notify_one();
  }

 private:
  struct Worker {
    std::thread thread;
    std::condition_variable hasTask;
    PoolTask* task = nullptr;
    Worker* nextIdle = nullptr;
    int avoidedCpu = -1;
  };

  Worker& startWorker() {
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = std::thread(&ThreadPool::serve, this, std::ref(worker));
    } catch (...) {
      workers_.pop_back();
      throw;
    }
    return worker;
  }

  /// Linux may wake a thread on the CPU of the one that woke it, and leave the two to share it for a long time.
  void keepOffThisCpu(Worker& worker) const {
    const int cpu = ::sched_getcpu();
    if (!cpus_ || std::exchange(worker.avoidedCpu, cpu) == cpu) return;
    cpu_set_t others = *cpus_;
    if (CPU_COUNT(&others) > 1) CPU_CLR(cpu, &others);
    ::pthread_setaffinity_np(worker.thread.native_handle(), sizeof(others), &others);
  }

  [[noreturn]] void serve(Worker& worker) {
    const StandardFloatMode mode;  // A thread starts in the mode of the one that made it.
    for (std::unique_lock lock(mutex_);;) {
      worker.hasTask.wait(lock, [&] { return worker.task != nullptr; });
      PoolTask* task = std::exchange(worker.task, nullptr);
      lock.unlock();
      task->run();
      lock.lock();
      if (waiting_.empty()) {
        worker.nextIdle = std::exchange(idle_, &worker);
      } else {
        worker.task = waiting_.front();
        waiting_.pop_front();
      }
    }
  }

  const std::optional<cpu_set_t> cpus_ = cpusOfProcess();
  std::mutex mutex_;  // For all that follows, and for each worker's fields.
  std::deque<Worker> workers_;
  Worker* idle_ = nullptr;  // The head of a list. The latest to fall idle goes first, since its cache is the warmest.
  std::deque<PoolTask*> waiting_;
};

}  // namespace

int availableCpus() {
  const std::optional<cpu_set_t> cpus = cpusOfProcess();
  return cpus ? CPU_COUNT(&*cpus) : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

bool enqueue(PoolTask& task, int mostThreads) noexcept try {
  perProcess<ThreadPool>().enqueue(task, mostThreads);
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace poprt::base
