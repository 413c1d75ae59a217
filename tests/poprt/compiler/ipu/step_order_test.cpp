#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

int64_t largeTensorsAtOnce(const CompilerOptions& options) {
  const std::string model = wideBranches(8);
  const auto executable = Compiler::compile(model, {}, options);
  expectValuesAsOnCpu(model, executable);
  int64_t peak = 0;
  for (const report::StepReport& step : reportOf(executable).steps) peak = std::max(peak, step.memory.activations);
  return peak / (int64_t{96} * 96 * 4);
}

TEST(StepOrder, FinishesABranchBeforeTheNextAsFarAsItsLimitsAllow) {
  EXPECT_EQ(largeTensorsAtOnce({.enableOutlining = false}), 1);
  EXPECT_EQ(largeTensorsAtOnce({.enableOutlining = false, .swapLimitScheduler = 3}), 5);
  EXPECT_EQ(largeTensorsAtOnce({.enableOutlining = false, .swapLimitScheduler = 0}), 8);
  EXPECT_EQ(largeTensorsAtOnce({.enableOutlining = false, .timeLimitScheduler = 0}), 8);
}

TEST(StepOrder, PutsOffWhatGrowsUntilItIsNeeded) {
  const report::Report report = reportOf(onnxModel(R"(
    g (float[96,1] column, float[1,96] row, float[512,96] z) => (float[?,?] y) {
      early = MatMul(column, row)
      s = Softmax(z)
      least = ReduceMin(s)
      y = Sub(early, least)
    })"));
  EXPECT_EQ(report.steps.front().name, "s");
}

}  // namespace
}  // namespace poprt::test
