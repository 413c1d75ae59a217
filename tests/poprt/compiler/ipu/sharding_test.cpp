#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

std::map<std::string, int64_t> ipusByNode(const report::Report& report) {
  std::map<std::string, int64_t> ipus;
  for (const report::StepReport& step : report.steps) {
    if (step.primitive != "transfer" && step.primitive != "call_copy") ipus[step.name] = step.ipu;
  }
  return ipus;
}

CompilerOptions automatic(int64_t ipus, bool pipelined = false) {
  return {.numIpus = ipus, .batchesPerStep = 16, .enablePipelining = pipelined, .virtualGraphMode = "auto"};
}

CompilerOptions manual(int64_t ipus, bool pipelined = false, const std::vector<compiler::ShardingCut>& cuts = {}) {
  return {.numIpus = ipus,
          .batchesPerStep = 16,
          .enablePipelining = pipelined,
          .virtualGraphMode = "manual",
          .shardingCuts = cuts};
}

/// Three nodes, with the IPU and the stage of each. The last also reads the first.
std::string annotated(const std::array<int, 6>& numbers) {
  const auto [a, b, c, d, e, f] = numbers;
  return onnxModel(formatted(R"(g (float[8,8] x) => (float[8,8] y) {{
    p = MatMul<__ipu_number = {}, __pipeline_stage = {}>(x, x)
    q = Relu<__ipu_number = {}, __pipeline_stage = {}>(p)
    y = Sub<__ipu_number = {}, __pipeline_stage = {}>(q, p) }})",
                             a, b, c, d, e, f));
}

TEST(Sharding, FollowsTheNodesAttributesEvenAgainstAFusion) {
  const std::string model = annotated({1, 0, 0, 1, 1, 2});
  for (const bool pipelined : {false, true}) {
    const auto executable = Compiler::compile(model, {}, manual(2, pipelined));
    EXPECT_EQ(executable->getPopefModel()->metadata.numIpus(), 2);
    const report::Report report = reportOf(executable);
    EXPECT_THAT(ipusByNode(report), ElementsAre(std::pair("p", 1), std::pair("q", 0), std::pair("y", 1)));
    EXPECT_EQ(report.stages.size(), pipelined ? 3 : 0);
    // In a pipeline, p travels with its batch through the stage between.
    EXPECT_EQ(report.ipus[1].linkBytes, pipelined ? 512 : 256);
    expectValuesAsOnCpu(model, executable);
  }
}

TEST(Sharding, ACutClaimsItsAncestorsAndTheRestGoOneFurther) {
  const std::string model = repeatedBlocks(3);
  const auto executable = Compiler::compile(model, {}, manual(3, true, {{"b1", 1, 1}, {"x1", 0, 0}}));
  const auto ipus = ipusByNode(reportOf(executable));
  EXPECT_THAT((std::array{ipus.at("a0"), ipus.at("x1"), ipus.at("a1"), ipus.at("b1"), ipus.at("c1"), ipus.at("x3")}),
              ElementsAre(0, 0, 1, 1, 2, 2));
  expectValuesAsOnCpu(model, executable);
}

TEST(Sharding, RefusesWhatCannotRun) {
  const auto refusal = [](const std::string& model, const CompilerOptions& options) {
    return errorFrom<Error>([&] { Compiler::compile(model, {}, options); });
  };
  EXPECT_THAT(refusal(annotated({0, 0, 0, 0, 0, 0}), {}), HasSubstr("node 'p' (MatMul): it has __ipu_number"));
  EXPECT_THAT(refusal(annotated({0, 0, 2, 1, 1, 2}), manual(2)), HasSubstr("__ipu_number is 2, but numIpus"));
  EXPECT_THAT(refusal(annotated({0, 0, 1, 0, 1, 1}), manual(2, true)), HasSubstr("stage 0 is on both IPU 0 and IPU 1"));
  EXPECT_THAT(refusal(annotated({0, 1, 1, 0, 1, 2}), manual(2, true)), HasSubstr("from the later stage 1"));
  EXPECT_THAT(refusal(repeatedBlocks(2), manual(2, false, {{"a0", 0}, {"a1", 1}})), HasSubstr("must be 3, not 2"));
  EXPECT_THAT(refusal(repeatedBlocks(2), manual(2, false, {{"z", 0}})), HasSubstr("no node named 'z'"));
  EXPECT_THAT(refusal(repeatedBlocks(2), manual(3, false, {{"a0", 0}, {"a0", 1}})), HasSubstr("listed twice"));
  CompilerOptions shallow = automatic(4, true);
  shallow.batchesPerStep = 3;
  EXPECT_THAT(refusal(repeatedBlocks(4), shallow), HasSubstr("at least the 4 stages"));
}

TEST(Sharding, BalancesCyclesOrFollowsRatios) {
  const std::string model = repeatedBlocks(12);
  const report::Report even = reportOf(model, automatic(4));
  for (const report::IpuReport& ipu : even.ipus)
    EXPECT_NEAR(ipu.cycles, even.cycles.total() / 4.0, even.cycles.total() / 16.0);
  CompilerOptions options = automatic(2);
  options.virtualGraphSplitRatios = {0.25F, 0.75F};
  const report::Report uneven = reportOf(model, options);
  EXPECT_NEAR(uneven.ipus[0].cycles, uneven.cycles.total() / 4.0, uneven.cycles.total() / 16.0);
}

TEST(Sharding, LinksCostCyclesAndAPipelineWinsThemBack) {
  const std::string model = repeatedBlocks(8);
  CompilerOptions options = automatic(1);
  options.enableOutlining = false;
  const report::Report one = reportOf(model, options);
  options.numIpus = 2;
  const report::Report two = reportOf(model, options);
  EXPECT_GT(two.cycles.total(), one.cycles.total() + 3 * one.target->linkSyncCycles);
  EXPECT_GT(two.time.compute, one.time.compute);

  options.enablePipelining = true;
  const report::Report pipeline = reportOf(model, options);
  EXPECT_LT(pipeline.time.compute, 0.7 * one.time.compute);
  const double beat = std::max(pipeline.stages[0].cycles, pipeline.stages[1].cycles) / pipeline.target->clockHz;
  EXPECT_DOUBLE_EQ(pipeline.time.compute, beat * 17 / 16);  // 16 batches take 17 beats through two stages.
}

TEST(Sharding, OutOfMemorySaysHowManyIpusWouldDo) {
  // Three tables of 500 MB, which stay recipes. No two fit on one chip.
  std::string nodes;
  for (int index = 0; index < 3; ++index) {
    nodes += formatted("t{0} = ConstantOfShape<value = float[1] {{{0}}}>(size)\n g{0} = Gather(t{0}, i)\n", index);
  }
  const std::string model = onnxModel(formatted(
      "g (int64 i) => (float[?] g0, float[?] g1, float[?] g2) <int64[2] size = {{500000, 250}}> {{ {} }}", nodes));
  EXPECT_ERROR(Compiler::compileAndGetSummaryReport(model, {}), "It fits on 3 IPUs");
  EXPECT_ERROR(Compiler::compileAndGetSummaryReport(model, {}, automatic(2)), "It fits on 3 IPUs");
  EXPECT_THAT(Compiler::compileAndGetSummaryReport(model, {}, automatic(3)), testing::ContainsRegex("Fits +yes"));
  EXPECT_ERROR(Compiler::compile(onnxModel("g (float[250,1000,1000] x) => (float[?,?,?] y) { y = Exp(x) }"), {},
                                 {.ipuVersion = "ipu21"}),
               "Not even 64 IPUs");
}

TEST(Sharding, FusedModelsShareTheIpus) {
  const report::Report report =
      reportOf(Compiler::compileFused({{repeatedBlocks(2)}, {repeatedBlocks(4)}}, automatic(2, true)));
  const auto ipus = ipusByNode(report);
  EXPECT_THAT((std::array{ipus.at("graph0/a0"), ipus.at("graph0/x2"), ipus.at("graph1/a0"), ipus.at("graph1/x4")}),
              ElementsAre(0, 1, 0, 1));
}

TEST(Sharding, AConditionMayBeOnAnotherIpuThanItsBranch) {
  const std::string model = onnxModel(R"(
    g (float[8,8] x, bool c) => (float[8,8] y) {
      n = Not(c)
      y = If<then_branch = a () => (float[8,8] t) { p = MatMul(x, x) q = Softmax(p) t = MatMul(q, x) },
             else_branch = b () => (float[8,8] e) { r = Softmax(x) e = MatMul(r, r) }>(n)
    })");
  for (const bool pipelined : {false, true})
    expectValuesAsOnCpu(model, Compiler::compile(model, {}, automatic(4, pipelined)));
}

}  // namespace
}  // namespace poprt::test
