// The process's worker threads, which are those of one oneTBB arena. Only parallel.cpp uses them.
#pragma once

namespace poprt::base {

/// How many CPUs the process may run on.
int availableCpus();

class PoolTask {
 public:
  virtual void run() = 0;

 protected:
  ~PoolTask() = default;
};

/// Runs a task later on a thread of the pool. All that the caller has written is visible to the task, which must stay
/// alive until it has run. The first call makes a pool for `threads` threads, of which the caller counts as one.
void enqueue(PoolTask& task, int threads);

}  // namespace poprt::base
