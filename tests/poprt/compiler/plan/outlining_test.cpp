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
  const auto liveAtTheStart = [&](uint64_t strategy) {
    const auto executable = Compiler::compile(model, {}, {.subgraphCopyingStrategy = strategy});
    expectValuesAsOnCpu(model, executable);
    const report::Report report = reportOf(executable);
    return std::ranges::find(report.steps, "a0", &report::StepReport::name)->memory.activations;
  };
  EXPECT_LT(liveAtTheStart(1), liveAtTheStart(0));
}

TEST(Outlining, CodeGrowsFarSlowerThanAChain) {
  const auto codeOf = [](int layers) { return reportOf(repeatedBlocks(layers)).codeBytes; };
  EXPECT_LT(codeOf(160), 2 * codeOf(16));
}

}  // namespace
}  // namespace poprt::test
