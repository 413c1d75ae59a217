#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/parallel.hpp"
#include "tests/support/basics.hpp"

namespace {
thread_local int yieldsOfThisThread = 0;
}

/// Takes the C library's place in this test program, to count the calls.
extern "C" int sched_yield() noexcept {  // NOLINT(readability-identifier-naming)
  ++yieldsOfThisThread;
  return static_cast<int>(::syscall(SYS_sched_yield));
}

namespace poprt::test {
namespace {

// On a busy host, a thread that yields loses a whole time slice.
TEST(ParallelFor, TheCallerNeverYields) {
  yieldsOfThisThread = 0;
  for (int loop = 0; loop < 5; ++loop) {
    base::parallelFor(
        4, [](int64_t, int worker) { std::this_thread::sleep_for(std::chrono::milliseconds(worker == 0 ? 1 : 8)); });
  }
  EXPECT_EQ(yieldsOfThisThread, 0);
}

TEST(ParallelFor, StaysWithinAThreadLimit) {
  const base::ThreadLimit one(1);
  const base::ThreadLimit noWider(2);
  const std::thread::id caller = std::this_thread::get_id();
  base::parallelFor(20, [&](int64_t, int worker) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(std::pair(worker, std::this_thread::get_id()), std::pair(0, caller));
  });
}

TEST(ParallelFor, VisitsEachIndexOnceWithAWorkerToItself) {
  const auto check = [] {
    for (const int64_t count : {0, 1, 2, 7, 1000}) {
      std::vector<int> visits(count);
      std::vector<std::atomic<int>> busy(base::threadCount());
      base::parallelFor(count, [&](int64_t index, int worker) {
        EXPECT_EQ(++busy.at(worker), 1);
        ++visits.at(index);
        --busy[worker];
      });
      EXPECT_THAT(visits, testing::Each(1));
    }
  };
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) caller = std::jthread(check);
}

TEST(ParallelFor, RethrowsFromAnyWorker) {
  for (const int64_t bad : {0, 99}) {
    const auto body = [&](int64_t index, int) {
      if (index == bad) fail("index {}", index);
    };
    EXPECT_ERROR(base::parallelFor(100, body), formatted("index {}", bad));
  }
}

// Teams pass from leader to leader while late helpers are still on their way. The plain writes are for ThreadSanitizer.
TEST(ParallelFor, EachLoopSeesTheOneBeforeWhileTeamsChangeHands) {
  const auto lead = [] {
    std::array<int, 8> values{};
    for (int batch = 0; batch < 200; ++batch) {
      const base::BusyThread busy;
      for (int step = 0; step < 5; ++step) {
        base::parallelFor(values.size(), [&](int64_t index, int) { ++values[(index + step) % values.size()]; });
      }
    }
    EXPECT_THAT(values, testing::Each(1000));
  };
  lead();
  const std::jthread other(lead);
  lead();
}

TEST(Logging, FormatsAndFilters) {
  std::vector<std::string> messages;
  logging::setSink([&](logging::Level, const std::string& message) { messages.push_back(message); });
  logging::setLogLevel("info");
  logging::debug("hidden");
  logging::info("{} of {}", 1, "{}");
  logging::err("no gap", 2.5);
  logging::warn("{} {}", 'x');
  logging::setLogLevel(logging::Level::Warn);
  logging::setSink(nullptr);
  EXPECT_THAT(messages, ElementsAre("1 of {}", "no gap 2.5", "x {}"));
  EXPECT_ERROR(logging::setLogLevel("loud"), "unknown log level 'loud'");
}

TEST(ParallelFor, ALoopInALoopStaysOnItsThread) {
  const base::BusyThread busy;
  std::atomic<int> visits = 0;
  for (int round = 0; round < 200; ++round) {
    base::parallelFor(1 + round % 4, [&](int64_t, int) {
      base::parallelFor(5, [&, outer = std::this_thread::get_id()](int64_t, int worker) {
        visits += worker == 0 && std::this_thread::get_id() == outer ? 1 : 0;
      });
    });
  }
  EXPECT_EQ(visits, 2500);
}

}  // namespace
}  // namespace poprt::test
