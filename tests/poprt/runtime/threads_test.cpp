// The number of threads of each runner.
#include "poprt/runtime/lightrunner.hpp"
#include "poprt/runtime/runner_factory.hpp"
#include "runtime/base/parallel.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

TEST(RunnerThreads, EachRunnerHasItsOwnCount) {
  const int all = base::threadCount();
  for (const auto& [asked, expected] : {std::pair(1, 1), {0, all}, {all + 1, all}}) {
    const Watched watched;
    {
      ModelRunner runner(rowModel(), {.replicaIdToDevice = {{0, watched.device}}, .numThreads = asked});
      Rows rows(4);
      EXPECT_TRUE(rows.send(runner).succeeds());
      EXPECT_EQ(watched->threadsOfLatestBatch(), expected);
    }
    LightRunner light(rowModel()->getPopefModel(), {.replicaIdToDevice = {{0, watched.device}}, .numThreads = asked});
    Rows(4).run(light);
    EXPECT_EQ(watched->threadsOfLatestBatch(), expected);
    EXPECT_EQ(base::threadCount(), all);
  }
  EXPECT_ERROR(makeRunner(rowModel(), {.numThreads = -1}), "numThreads cannot be -1");
}

// Each runner sizes its kernels' scratch memory for its own count.
TEST(RunnerThreads, RunnersWithDifferentCountsAgree) {
  const auto executable =
      Compiler::compile(onnxModel("g (float[300,70] x, float[70,90] w) => (float[300,90] y) { y = MatMul(x, w) }"), {},
                        {.ipuVersion = "cpu"});
  Random random;
  const std::vector<Array> inputs = {randomFloats(random, {300, 70}), randomFloats(random, {70, 90})};
  ModelRunner one(executable, {.numThreads = 1});
  ModelRunner all(executable);
  const Array expected = execute(all, inputs).at(0);
  EXPECT_TRUE(isClose(execute(one, inputs).at(0), expected));
}

}  // namespace
}  // namespace poprt::test
