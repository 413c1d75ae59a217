// The parallel loop that all parallel work goes through.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/base/integers.hpp"

namespace poprt::base {

/// The most workers in this thread's loops: the process's count, unless a ThreadLimit is lower. That count is
/// POPRT_NUM_THREADS, or else the number of CPUs that the process may run on, and is read once.
int threadCount();

/// Lowers threadCount() on this thread while it lives. 0 sets no limit. Kernels divide their work and size their
/// scratch memory by that count, so they must run under the limit under which they were made.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int outer_;
};

/// Marks a thread that is running a batch. Its helpers stay awake between its loops, and sleep once it has gone. While
/// there are several, each loop takes only its share of the cores, which is faster than contending for all of them.
class BusyThread {
 public:
  BusyThread();
  BusyThread(const BusyThread&) = delete;
  BusyThread& operator=(const BusyThread&) = delete;
  ~BusyThread();
};

/// What parallelFor calls, without the type of its body.
struct LoopBody {
  const void* closure;
  void (*call)(const void* closure, int64_t index, int worker);
};
void runLoop(int64_t count, LoopBody body);

/// Calls `body(index, worker)` for each index below `count`, and rethrows the first exception.
///
/// `worker` is below threadCount(), and no two calls of one loop have the same at once, so it can pick scratch memory.
/// Each worker starts on its own contiguous share, which tends to keep data with the core that wrote it in the previous
/// loop, and then helps the others. A loop within a loop runs on its own thread alone, as worker 0.
template <typename Body>
void parallelFor(int64_t count, const Body& body) {
  runLoop(count, {&body, [](const void* closure, int64_t index, int worker) {
                    (*static_cast<const Body*>(closure))(index, worker);
                  }});
}

/// Calls `body(begin, end, worker)` on ranges of `grain` indices that together cover `count`.
template <typename Body>
void parallelForRanges(int64_t count, int64_t grain, const Body& body) {
  parallelFor(ceilDiv(count, grain),
              [&](int64_t index, int worker) { body(index * grain, std::min(count, (index + 1) * grain), worker); });
}

/// How many items of `elementsEach` are worth handing to another core.
constexpr int64_t grainFor(int64_t elementsEach) {
  constexpr int64_t kElementsPerTask = 16384;
  return ceilDiv(kElementsPerTask, std::max<int64_t>(elementsEach, 1));
}

}  // namespace poprt::base
