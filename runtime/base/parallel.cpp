// Parallel loops that cost well under a microsecond to start.
//
// One step of a model may take less time than handing a task to a sleeping thread. So a thread that runs a model holds
// a BusyThread for the whole run, and leads a team: it borrows helpers from the pool once, and they spin between its
// loops until the BusyThread ends.
#include "runtime/base/parallel.hpp"

#include <immintrin.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/cpu_quota.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"
#include "runtime/base/thread_pool.hpp"

namespace poprt::base {
namespace {

constexpr int kMaxThreads = 256;
constexpr std::size_t kCacheLineBytes = 64;

int threadCountFromEnvironment() {
  const int available = std::min({availableCpus(), cpuQuota().value_or(kMaxThreads), kMaxThreads});
  const char* text = std::getenv("POPRT_NUM_THREADS");
  if (text == nullptr || *text == '\0') return available;
  const auto count = parseNumber<int>(text);
  if (!count || *count < 1) fail("POPRT_NUM_THREADS must be a positive whole number, not '{}'", text);
  return std::min(*count, available);
}

int threadsOfProcess() {
  static const int count = threadCountFromEnvironment();
  return count;
}

thread_local int threadLimit = kMaxThreads;

/// Waits without sleeping, and calls `nowAndThen` every few microseconds.
void spinUntil(const auto& condition, const auto& nowAndThen) {
  constexpr int kPausesPerCall = 256;
  for (unsigned turn = 1; !condition(); ++turn) {
    if (turn % kPausesPerCall == 0) {
      nowAndThen();
    } else {
      _mm_pause();
    }
  }
}

/// A helper holds no work while it waits, so that is the best time to give its core to a thread that needs it.
void waitAsHelper(const auto& condition) {
  spinUntil(condition, [] { std::this_thread::yield(); });
}

/// A leader never yields: on a busy host, its request would lose a whole time slice. But a long wait suggests that a
/// helper has lost its core. Naps leave this core free meanwhile, and the scheduler favours a thread that wakes.
void waitAsLeader(const auto& condition) {
  using namespace std::chrono_literals;
  std::optional<std::chrono::steady_clock::time_point> start;
  spinUntil(condition, [&] {
    const auto now = std::chrono::steady_clock::now();
    start = start.value_or(now);
    if (now - *start > 2ms) std::this_thread::sleep_for(50us);
  });
}

/// How many loop bodies this thread is inside. A loop that starts within another stays on its thread.
thread_local int loopDepth = 0;

struct InLoop {
  InLoop() { ++loopDepth; }
  InLoop(const InLoop&) = delete;
  InLoop& operator=(const InLoop&) = delete;
  ~InLoop() { --loopDepth; }
};

/// A leader, which is worker 0, and helpers from the pool, which are workers 1 and up. One loop goes like this:
///
///   leader: describe the loop | open it | work | close it | wait until no helper is inside | rethrow any failure
///   helper:    see it open | count itself in | check that it is still open | work | count itself out
///
/// The invariants:
///
/// 1. A team has one leader at a time. Only the leader calls its public functions.
/// 2. `epoch_` is odd while a loop is open, and only ever grows, so each loop has an epoch of its own.
/// 3. The leader writes the loop's description (`workers_`, `body_`, `ranges_`) only while no loop is open and no
///    helper is working. A helper reads it only after it has raised `helpersInside_` and *then* seen an odd epoch. The
///    leader closes the loop and *then* reads `helpersInside_`. All four accesses are sequentially consistent, so
///    either the helper sees that the loop is closed and stays out, or the leader sees the helper and waits for it.
/// 4. Each index is claimed by one atomic increment, and so runs at most once. The leader goes through every range
///    itself, so each runs at least once, unless the body throws.
/// 5. The leader never waits for a helper to arrive, only for those inside. So a loop ends however busy the pool is.
/// 6. At most one thread acts as each helper, which makes its worker number unique: the leader sets `Helper::enlisted`
///    before it enqueues the helper, and the helper clears it as the last thing that it does.
/// 7. Only the worker that sets `failed_` writes `failure_`. The leader reads it once no helper is inside.
class Team {
 public:
  void run(int64_t count, int workers, LoopBody body) {
    workers_ = workers;
    body_ = body;
    for (int worker = 0; worker < workers; ++worker) {
      ranges_[worker].next = count * worker / workers;
      ranges_[worker].end = count * (worker + 1) / workers;
    }
    ++epoch_;  // Opens the loop.
    enlistHelpers(workers);
    work(0);
    ++epoch_;  // Closes it.
    waitAsLeader([this] { return helpersInside_ == 0; });
    if (!failed_) return;
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// Keeps at most this many workers, the leader included. The others go back to the pool, and sleep there.
  void shrinkTo(int workers) {
    if (size_ > workers) size_ = workers;
  }

 private:
  /// The indices that one worker starts on. Each range has its own cache line, since its worker keeps writing to it.
  struct alignas(kCacheLineBytes) IndexRange {
    int64_t next = 0;  // Atomic while a loop is open. As a plain number, it costs the leader no fence to set.
    int64_t end = 0;
  };

  struct Helper final : PoolTask {
    void run() override {
      team->helpUntilDismissed(worker);
      enlisted = false;
    }

    std::atomic<bool> enlisted = false;
    // The leader writes these only while the helper is not enlisted.
    Team* team = nullptr;
    int worker = 0;
  };

  /// A helper that is just leaving is not enlisted again for this loop. The others do its part, and the next loop will
  /// enlist it.
  void enlistHelpers(int workers) {
    if (size_ < workers) size_ = workers;
    for (int worker = 1; worker < workers; ++worker) {
      Helper& helper = helpers_[worker];
      if (helper.enlisted) continue;
      helper.enlisted = true;
      helper.team = this;
      helper.worker = worker;
      if (enqueue(helper, threadsOfProcess() - 1)) continue;
      helper.enlisted = false;  // The host has no thread to spare. The next loop asks again.
      return;
    }
  }

  void helpUntilDismissed(int worker) {
    const auto isDismissed = [&] { return worker >= size_; };
    const auto isOpen = [](uint64_t epoch) { return epoch % 2 == 1; };
    for (uint64_t lastJoined = 0;;) {
      waitAsHelper([&] { return isDismissed() || (isOpen(epoch_) && epoch_ != lastJoined); });
      if (isDismissed()) return;
      ++helpersInside_;
      if (const uint64_t epoch = epoch_; isOpen(epoch)) {  // See invariant 3.
        lastJoined = epoch;
        if (worker < workers_) work(worker);  // A loop of few indices needs fewer workers.
      }
      --helpersInside_;
    }
  }

  /// Runs the worker's own range, and then steals what is left of the others'.
  void work(int worker) {
    const InLoop inLoop;
    try {
      for (int turn = 0; turn < workers_; ++turn) {
        IndexRange& range = ranges_[(worker + turn) % workers_];
        const std::atomic_ref next(range.next);
        for (int64_t index = next++; index < range.end; index = next++) body_.call(body_.closure, index, worker);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::array<IndexRange, kMaxThreads> ranges_;

  // The leader writes this cache line, and idle helpers spin on it.
  alignas(kCacheLineBytes) std::atomic<uint64_t> epoch_ = 0;
  std::atomic<int> size_ = 0;  // Helpers whose worker number is below it stay awake.
  int workers_ = 0;            // Of the current loop.
  LoopBody body_{};

  // Helpers write this one, and the leader spins on it.
  alignas(kCacheLineBytes) std::atomic<int> helpersInside_ = 0;

  alignas(kCacheLineBytes) std::array<Helper, kMaxThreads> helpers_;  // By worker number, so the first is unused.
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

/// Teams that have no leader. A helper may still start after its leader has gone, and must then find its team intact.
/// So teams are reused, and never destroyed.
class IdleTeams {
 public:
  Team* take() {
    const std::scoped_lock lock(mutex_);
    idle_.reserve(all_.size() + 1);  // So that giveBack, which a destructor calls, cannot fail.
    if (idle_.empty()) return &all_.emplace_back();
    Team* team = idle_.back();
    idle_.pop_back();
    return team;
  }

  void giveBack(Team* team) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(team);
  }

 private:
  std::mutex mutex_;
  std::deque<Team> all_;
  std::vector<Team*> idle_;
};

/// How many threads are within a BusyThread. They divide the cores among them.
std::atomic<int>& busyThreads() {
  struct Count {
    std::atomic<int> threads = 0;
  };
  return perProcess<Count>().threads;
}

/// How many BusyThread objects this thread has.
thread_local int busyDepth = 0;
/// The team that this thread leads, from its first parallel loop until its outermost BusyThread ends.
thread_local Team* ownTeam = nullptr;

}  // namespace

int threadCount() { return std::min(threadsOfProcess(), threadLimit); }

ThreadLimit::ThreadLimit(int threads) : outer_(threadLimit) {
  if (threads > 0) threadLimit = std::min(threadLimit, threads);
}

ThreadLimit::~ThreadLimit() { threadLimit = outer_; }

BusyThread::BusyThread() {
  if (busyDepth++ == 0) ++busyThreads();
}

BusyThread::~BusyThread() {
  if (--busyDepth > 0) return;
  --busyThreads();
  if (ownTeam == nullptr) return;
  ownTeam->shrinkTo(1);
  perProcess<IdleTeams>().giveBack(std::exchange(ownTeam, nullptr));
}

void runLoop(int64_t count, LoopBody body) {
  if (count > 1 && loopDepth == 0) {
    const BusyThread busy;  // If the caller has none of its own, the team lasts for this loop alone.
    // Rounding up leaves no core unused. Helpers beyond the size of the pool simply do not arrive.
    const int64_t cores =
        std::min<int64_t>(ceilDiv(threadsOfProcess(), std::max(1, busyThreads().load())), threadLimit);
    // Another thread may have become busy since the last loop, and needs the cores that our helpers spin on.
    if (ownTeam != nullptr) ownTeam->shrinkTo(static_cast<int>(cores));
    if (cores > 1) {
      if (ownTeam == nullptr) ownTeam = perProcess<IdleTeams>().take();
      return ownTeam->run(count, static_cast<int>(std::min(count, cores)), body);
    }
  }
  const InLoop inLoop;
  for (int64_t index = 0; index < count; ++index) body.call(body.closure, index, 0);
}

}  // namespace poprt::base
