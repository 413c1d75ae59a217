// The process's worker threads. Only parallel.cpp uses them.
//
// The pool is our own because oneTBB's has no workers after fork(), and never recovers from a thread that fails to
// start.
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

/// Runs a task later on a thread of the pool, which grows on demand to `mostThreads`. All that the caller has written
/// is visible to the task, which must stay alive until it has run.
///
/// Returns false, and drops the task, if the host cannot spare a thread or memory just now.
bool enqueue(PoolTask& task, int mostThreads) noexcept;

}  // namespace poprt::base
