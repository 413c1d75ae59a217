#include "runtime/base/parallel.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"

#ifdef POPRT_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>

// oneTBB's own allocations, and the count of an exception's references, are synchronised in prebuilt code.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libtbb.so.12\n"
         "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:__gxx_dependent_exception_cleanup\n";
}
#endif

namespace poprt::base {
namespace {

constexpr int kMaxThreads = 256;

std::atomic<int> busyThreads = 0;

#ifdef POPRT_THREAD_SANITIZER
void happensBefore(void* event) { __tsan_release(event); }
void happensAfter(void* event) { __tsan_acquire(event); }
#else
void happensBefore(void* /*event*/) {}
void happensAfter(void* /*event*/) {}
#endif

int threadCountFromEnvironment() {
  const int available = std::min(tbb::info::default_concurrency(), kMaxThreads);
  const char* text = std::getenv("POPRT_NUM_THREADS");
  if (text == nullptr || *text == '\0') return available;
  const auto count = parseNumber<int>(text);
  if (!count || *count < 1) fail("POPRT_NUM_THREADS must be a positive whole number, not '{}'", text);
  return std::min(*count, available);
}

tbb::task_arena& arena() {
  static auto& instance = *new tbb::task_arena(threadCount());  // Never destroyed: static runners may outlast it.
  return instance;
}

class Loop {
 public:
  Loop(int64_t count, int workers, LoopBody body) : workers_(workers), body_(body) {
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker] = {count * worker / workers, count * (worker + 1) / workers};
    }
  }

  void run() {
    happensBefore(&workers_);
    arena().execute([this] {
      // Isolation keeps a thread that waits for this loop from taking on another request's work.
      tbb::this_task_arena::isolate(
          [this] { tbb::parallel_for(0, workers_, [this](int worker) { work(worker); }, tbb::static_partitioner()); });
    });
    happensAfter(&failure_);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };

  void work(int worker) {
    happensAfter(&workers_);
    try {
      for (int turn = 0; turn < workers_; ++turn) {
        Share& share = shares_[(worker + turn) % workers_];
        const std::atomic_ref next(share.next);
        for (int64_t index = next++; index < share.end; index = next++) body_.call(body_.closure, index, worker);
      }
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
    happensBefore(&failure_);
  }

  std::array<Share, kMaxThreads> shares_;
  int workers_;
  LoopBody body_;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

}  // namespace

int threadCount() {
  static const int count = threadCountFromEnvironment();
  return count;
}

BusyThread::BusyThread() { ++busyThreads; }

BusyThread::~BusyThread() { --busyThreads; }

void runLoop(int64_t count, LoopBody body) {
  const auto workers = static_cast<int>(std::min(count, ceilDiv(threadCount(), std::max(1, busyThreads.load()))));
  if (workers > 1) {
    Loop(count, workers, body).run();
  } else {
    for (int64_t index = 0; index < count; ++index) body.call(body.closure, index, 0);
  }
}

}  // namespace poprt::base
