#include "runtime/base/parallel.hpp"

#include <immintrin.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <oneapi/tbb/info.h>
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

/// Waits without sleeping. It gives way now and then, in case the thread that it waits for needs its core.
void spinUntil(const auto& condition) {
  constexpr int kPausesPerYield = 256;
  for (int turn = 1; !condition(); ++turn) {
    if (turn % kPausesPerYield == 0) {
      std::this_thread::yield();
    } else {
      _mm_pause();
    }
  }
}

/// Linux may wake a thread on the core of the one that woke it, and leave the two to share it for a long time.
void leaveCore(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) sched_setaffinity(0, sizeof(allowed), &allowed);
}

thread_local int loopDepth = 0;

struct InLoop {
  InLoop() { ++loopDepth; }
  InLoop(const InLoop&) = delete;
  InLoop& operator=(const InLoop&) = delete;
  ~InLoop() { --loopDepth; }
};

/// One leading thread, and helpers from the arena that spin between its loops until they are dismissed. A step of a
/// model may take a microsecond, which is less than it costs to hand a task to oneTBB.
///
/// The leader never waits for a helper to arrive, so a loop finishes however busy the arena is.
class Crew {
 public:
  void run(int64_t count, int workers, LoopBody body) {
    workers_ = workers;
    body_ = body;
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].next = count * worker / workers;
      shares_[worker].end = count * (worker + 1) / workers;
    }
    happensBefore(&workers_);
    ++phase_;
    recruit(workers);
    work(0);
    ++phase_;
    spinUntil([this] { return working_ == 0; });
    happensAfter(&failure_);
    if (!failed_) return;
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// Helpers from this seat on go back to the arena, and sleep there.
  void dismissFrom(int seat) {
    if (seats_ > seat) seats_ = seat;
  }

 private:
  struct alignas(64) Share {
    int64_t next = 0;
    int64_t end = 0;
  };

  void recruit(int workers) {
    if (seats_ < workers) seats_ = workers;
    for (int seat = 1; seat < workers; ++seat) {
      if (taken_[seat]) continue;
      taken_[seat] = true;
      arena().enqueue([this, seat, leadersCore = sched_getcpu()] {
        if (sched_getcpu() == leadersCore) leaveCore(leadersCore);
        help(seat);
      });
      std::this_thread::yield();  // If it has woken here, it can leave at once.
    }
  }

  void help(int seat) {
    for (uint64_t seen = 0;;) {
      spinUntil([&] { return seat >= seats_ || (phase_ % 2 == 1 && phase_ != seen); });
      if (seat >= seats_) break;
      ++working_;
      if (const uint64_t phase = phase_; phase % 2 == 1) {  // The leader now waits for us before it changes the loop.
        seen = phase;
        happensAfter(&workers_);
        if (seat < workers_) work(seat);
        happensBefore(&failure_);
      }
      --working_;
    }
    taken_[seat] = false;
  }

  void work(int worker) {
    const InLoop inLoop;
    try {
      for (int turn = 0; turn < workers_; ++turn) {
        Share& share = shares_[(worker + turn) % workers_];
        const std::atomic_ref next(share.next);
        for (int64_t index = next++; index < share.end; index = next++) body_.call(body_.closure, index, worker);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::array<Share, kMaxThreads> shares_;
  alignas(64) std::atomic<uint64_t> phase_ = 0;  // Odd while helpers may join a loop.
  std::atomic<int> seats_ = 0;
  int workers_ = 0;
  LoopBody body_{};
  alignas(64) std::atomic<int> working_ = 0;
  alignas(64) std::array<std::atomic<bool>, kMaxThreads> taken_{};
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

/// A helper may arrive after its leader has gone, so crews are lent out and never destroyed.
class SpareCrews {
 public:
  static SpareCrews& instance() {
    static SpareCrews* const spares = [] {
      auto* made = new SpareCrews;
      happensBefore(made);
      return made;
    }();
    happensAfter(spares);
    return *spares;
  }

  Crew* take() {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty()) return &all_.emplace_back();
    Crew* crew = spare_.back();
    spare_.pop_back();
    return crew;
  }

  void giveBack(Crew* crew) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(crew);
  }

 private:
  std::mutex mutex_;
  std::deque<Crew> all_;
  std::vector<Crew*> spare_;
};

thread_local Crew* ownCrew = nullptr;
thread_local int busyDepth = 0;

}  // namespace

int threadCount() {
  static const int count = threadCountFromEnvironment();
  return count;
}

BusyThread::BusyThread() {
  if (busyDepth++ == 0) ++busyThreads;
}

BusyThread::~BusyThread() {
  if (--busyDepth > 0) return;
  --busyThreads;
  if (ownCrew == nullptr) return;
  ownCrew->dismissFrom(1);
  SpareCrews::instance().giveBack(std::exchange(ownCrew, nullptr));
}

void runLoop(int64_t count, LoopBody body) {
  if (count > 1 && loopDepth == 0) {
    const BusyThread busy;
    const int64_t cores = ceilDiv(threadCount(), busyThreads.load());
    if (ownCrew != nullptr) ownCrew->dismissFrom(static_cast<int>(cores));
    if (cores > 1) {
      if (ownCrew == nullptr) ownCrew = SpareCrews::instance().take();
      return ownCrew->run(count, static_cast<int>(std::min(count, cores)), body);
    }
  }
  const InLoop inLoop;
  for (int64_t index = 0; index < count; ++index) body.call(body.closure, index, 0);
}

}  // namespace poprt::base
