#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

int64_t copiesIn(const report::Report& report) {
  return std::ranges::count(report.steps, "call_copy", &report::StepReport::primitive);
}

TEST(Outlining, TradesCodeForCopies) {
  const std::string model = repeatedBlocks(12);
  const report::Report shared = reportOf(model);
  const report::Report inlined = reportOf(model, {.enableOutlining = false});
  EXPECT_GT(copiesIn(shared), 0);
  EXPECT_EQ(copiesIn(inlined), 0);
  EXPECT_LT(shared.codeBytes, inlined.codeBytes / 2);
  EXPECT_GT(shared.cycles.total(), inlined.cycles.total());
  EXPECT_EQ(toJson(reportOf(model, {.outlineThreshold = 100})), toJson(inlined));
}

TEST(Outlining, CopiesJustInTimeLiveShorter) {
  const std::string model = repeatedBlocks(6);
  const auto liveInProducts = [&](uint64_t strategy) {
    const auto executable = Compiler::compile(model, {}, {.subgraphCopyingStrategy = strategy});
    expectValuesAsOnCpu(model, executable);
    const report::Report report = reportOf(executable);
    int64_t sum = 0;
    for (const report::StepReport& step : report.steps) sum += step.primitive == "matmul" ? step.memory.activations : 0;
    return sum;
  };
  EXPECT_LT(liveInProducts(1), liveInProducts(0));
}

TEST(Outlining, CodeGrowsFarSlowerThanAChain) {
  const auto codeOf = [](int layers) { return reportOf(repeatedBlocks(layers)).codeBytes; };
  EXPECT_LT(codeOf(160), 2 * codeOf(16));
}

}  // namespace
}  // namespace poprt::test
