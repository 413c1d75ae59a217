// What a child of fork() can do, as under Python's multiprocessing or gunicorn.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/parallel.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

class Fork : public testing::Test {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer lets no child of a process with threads start any";
#endif
  }

  /// Whether the child gets through `checks` without a failure or a hang.
  static bool passesInChild(const std::function<void()>& checks) {
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(30);
      EXPECT_NO_THROW(checks());
      std::fflush(nullptr);
      ::_exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    return status == 0;
  }

  /// Ends only if all workers take part.
  static void meetAllWorkers() {
    std::atomic<int> arrived = 0;
    base::parallelFor(base::threadCount(), [&](int64_t, int) {
      for (++arrived; arrived < base::threadCount();) std::this_thread::sleep_for(100us);
    });
  }
};

TEST_F(Fork, AnInheritedRunnerThrowsAndANewOneWorks) {
  std::optional<ModelRunner> runner(rowModel());
  ASSERT_TRUE(Rows(4).send(*runner).succeeds());
  meetAllWorkers();
  const auto otherDevices = DeviceManager().getDevice(DeviceManager().getNumDevices() - 1);
  EXPECT_TRUE(passesInChild([&] {
    EXPECT_ERROR(Rows(4).send(*runner), "made before fork()");
    runner.reset();
    ModelRunner own(rowModel());
    EXPECT_TRUE(Rows(8).send(own).succeeds());
    meetAllWorkers();
  }));
  EXPECT_TRUE(Rows(4).send(*runner).succeeds());
}

// A child is used because its pool has no threads yet.
TEST_F(Fork, AThreadThatCannotStartIsTriedAgainLater) {
  EXPECT_TRUE(passesInChild([] {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    ::pthread_getattr_default_np(&usual);
    ::pthread_getattr_default_np(&impossible);
    ::pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    ::pthread_setattr_default_np(&impossible);
    std::atomic<int> visits = 0;
    base::parallelFor(100, [&](int64_t, int worker) { visits += worker == 0 ? 1 : 0; });
    EXPECT_EQ(visits, 100);
    ::pthread_setattr_default_np(&usual);
    meetAllWorkers();
  }));
}

}  // namespace
}  // namespace poprt::test
