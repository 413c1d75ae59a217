#include "poprt/report/report.hpp"

#include <nlohmann/json.hpp>

#include "poprt/compiler/driver/export.hpp"
#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

std::string modelOfRows(int rows) {
  std::string model = onnxModel(
      formatted("g (float[{},1000] x) => (float[?,?] y) {{ [NAME_______] e = Exp(x)\n y = Softmax(e) }}", rows));
  return model.replace(model.find("NAME_______"), 11, "</script>\n\xff");
}

TEST(Report, ShowsEachIpuAndStage) {
  const report::Report report = reportOf(
      repeatedBlocks(2), {.numIpus = 2, .batchesPerStep = 2, .enablePipelining = true, .virtualGraphMode = "auto"});
  EXPECT_THAT(toText(report), AllOf(HasSubstr("2 x ipu21"), HasSubstr("IPU 1"), HasSubstr("Stage 1")));
  const auto json = nlohmann::json::parse(toJson(report));
  EXPECT_EQ(json.at("tile_bytes").at("by_tile").size(), 2 * 1472);
  EXPECT_EQ(json.at("ipus").at(1).at("cycles"), json.at("stages").at(1).at("cycles"));
  EXPECT_EQ(json.at("steps").back().at("ipu"), 1);
}

TEST(Report, HasThePromisedKeysAndAddsUp) {
  const auto json = nlohmann::json::parse(toJson(reportOf(modelOfRows(2000))));
  EXPECT_EQ(json.at("clock_hz"), 1'500'000'000);
  EXPECT_EQ(json.at("fits"), true);
  EXPECT_EQ(json.at("tile_bytes").at("capacity"), 624 * 1024);
  EXPECT_GE(json.at("tile_bytes").at("max"), json.at("tile_bytes").at("mean"));
  EXPECT_GT(json.at("tile_bytes").at("mean"), 2000 * 1000 * 4 / 1472);
  int64_t cycles = 0;
  for (const auto& step : json.at("steps")) cycles += step.at("cycles").get<int64_t>();
  EXPECT_EQ(json.at("cycles"), cycles);
  EXPECT_GT(json.at("seconds_per_batch"), cycles / 1.5e9);
  EXPECT_EQ(json["steps"][0]["name"], "</script>\n\uFFFD");
  EXPECT_TRUE(json.at("warnings").empty());
}

TEST(Report, KeepsNamesAsText) {
  const report::Report summary = reportOf(modelOfRows(2));
  EXPECT_THAT(toText(summary), HasSubstr("</script>\\x0a"));
  EXPECT_THAT(toHtml(summary), AllOf(HasSubstr("\\u003c/script>\\n"), Not(HasSubstr("http"))));
}

/// BERT-base's largest product at 256 tokens, beside a table that stands for the rest of its 435 MB of weights.
report::Report reportOnBertsMemory(int64_t batchSize, CompilerOptions options = {}) {
  const std::string model = onnxModel(R"(
    g (float[batch,256,3072] x, int64 i) => (float[?,?,?] y) <int64[2] size = {3072, 768}, int64[2] rest = {138500, 768}> {
      w = ConstantOfShape<value = float[1] {1}>(size)
      table = ConstantOfShape<value = float[1] {2}>(rest)
      row = Gather(table, i)
      product = MatMul(x, w)
      y = Add(product, row)
    })");
  options.batchSize = batchSize;
  const std::vector<std::string> outputs;
  return compiler::driver::reportOn({.sources = {{model, outputs}}, .options = options});
}

// On a C600, BERT-base in float32 ran at a batch of 2, and was out of memory at 4.
TEST(Report, LeadsWithPoplarsVerdict) {
  EXPECT_THAT(toText(reportOnBertsMemory(2)), testing::ContainsRegex("Fits +yes, with Poplar: [0-9]+% of a tile"));

  const report::Report report = reportOnBertsMemory(4);
  const auto json = nlohmann::json::parse(toJson(report));
  EXPECT_EQ(json.at("fits"), true);
  EXPECT_EQ(json.at("fits_with_poplar"), false);
  EXPECT_LT(json.at("poplar_margin"), 0);
  EXPECT_GT(json.at("poplar_tile_bytes").at("max"), 624 * 1024);
  EXPECT_THAT(toText(report), AllOf(testing::ContainsRegex("Fits +NO, not with Poplar"), Not(HasSubstr("yes"))));

  EXPECT_THAT(report.memoryCure, testing::StartsWith("a batch of 2, or --precision fp16, or "));
  EXPECT_TRUE(reportOnBertsMemory(4, {.precision = "fp16"}).fitsWithPoplar());
  const auto proportion = static_cast<float>(report.proportionThatFits.value_or(1));
  EXPECT_TRUE(reportOnBertsMemory(4, {.availableMemoryProportion = proportion}).fitsWithPoplar());
}

std::string productOf(int64_t rows, int64_t depth, int64_t columns) {
  return onnxModel(formatted(R"(g (float[{0},{1}] x) => (float[?,?] y) <int64[2] size = {{{1}, {2}}}> {{
      w = ConstantOfShape<value = float[1] {{1}}>(size)
      y = MatMul(x, w) }})",
                             rows, depth, columns));
}

TEST(Report, PoplarNeedsMoreForMoreRows) {
  Random random;
  for (int trial = 0; trial < 6; ++trial) {
    const int64_t rows = random.between(1, 600);
    const int64_t depth = random.between(1, 300);
    const int64_t columns = random.between(1, 300);
    const simulator::PoplarPeak few = reportOf(productOf(rows, depth, columns)).poplar;
    const simulator::PoplarPeak many = reportOf(productOf(8 * rows, depth, columns)).poplar;
    EXPECT_GT(many.total(), few.total());
    // The tiles together hold each operand at least once.
    EXPECT_GE(1472 * few.temporaries, 4 * (rows * depth + depth * columns + rows * columns));
  }
}

TEST(Report, GivesSamplesPerSecond) {
  const auto json = nlohmann::json::parse(toJson(reportOf(modelOfRows(20))));
  EXPECT_EQ(json.at("batch_size"), 20);
  EXPECT_DOUBLE_EQ(json.at("samples_per_second"), 20 / json.at("seconds_per_batch").get<double>());
  EXPECT_DOUBLE_EQ(json.at("latency_seconds"), json.at("seconds_per_batch"));  // Nothing overlaps.
  const report::Report unclear =
      reportOf(onnxModel("g (float[2,3] a, float[3,4] b) => (float[?,?] y) { y = MatMul(a, b) }"));
  EXPECT_TRUE(nlohmann::json::parse(toJson(unclear)).at("samples_per_second").is_null());
}

TEST(Report, ItsCureForHostTransfersGainsWhatItSays) {
  const std::string model = onnxModel(R"(g (float[512,64] x) => (float[?,?] y) <int64[2] size = {64, 12288}> {
      w = ConstantOfShape<value = float[1] {1}>(size)
      wide = MatMul(x, w)
      y = ReduceMax(wide) })");
  const report::Report plain = reportOf(model, {.batchesPerStep = 128});
  const auto loss = std::ranges::find(plain.losses, "waiting for host transfers", &report::Loss::cause);
  ASSERT_NE(loss, plain.losses.end());
  const auto [tiles, seconds] = simulator::chooseIoTiles(*plain.target, plain.time, 0);
  EXPECT_THAT(loss->cure, HasSubstr(formatted("num_io_tiles={},", tiles)));
  const report::Report cured = reportOf(model, {.batchesPerStep = 128, .numIOTiles = tiles});
  EXPECT_NEAR(cured.time.total, seconds, 0.1 * seconds);
  EXPECT_LT(cured.time.total, 0.8 * plain.time.total);
  EXPECT_THAT(toText(cured), Not(HasSubstr("num_io_tiles")));
}

TEST(Report, SuggestsOnlyWhatIsNotSetYet) {
  const std::string model = onnxModel(R"(g (float[1024,1] x, float[1,1024] y) => (float[?,?] z) {
      outer = Mul(x, y)
      square = MatMul(outer, outer)
      z = ReduceMax(square) })");
  EXPECT_EQ(reportOf(model).losses.at(0).cure, "--precision fp16");
  EXPECT_THAT(toText(reportOf(model, {.precision = "fp16"})), Not(HasSubstr("--precision")));
  EXPECT_THAT(toText(reportOf(model)), Not(HasSubstr("poprt tune")));  // It cannot change this model's batch.
}

TEST(Report, TheLossesOfSeveralIpusHaveCuresAndStayWithinTheWhole) {
  for (const bool pipelines : {false, true}) {
    const report::Report report =
        reportOf(repeatedBlocks(8),
                 {.numIpus = 4, .batchesPerStep = 4, .enablePipelining = pipelines, .virtualGraphMode = "auto"});
    double shares = 0;
    for (const report::Loss& loss : report.losses) shares += loss.share;
    EXPECT_LE(shares, 1);
    EXPECT_THAT(toText(report), HasSubstr(pipelines ? "options batches_per_step=128" : "enable_pipelining=1"));
  }
}

TEST(Report, FindsTheBatchInWhicheverFlagGaveIt) {
  const std::string model =
      onnxModel("g (float[2,batch,3] state, float[batch,3] x) => (float[?,?,?] y) { y = Add(state, x) }");
  EXPECT_EQ(reportOf(model, {.dimensions = {{"batch", 7}}}).batchSize, 7);
  EXPECT_EQ(reportOf(model, {.inputShapes = {{"x", {7, 3}}}}).batchSize, 7);

  const std::string text =
      onnxModel("g (float[rows,tokens,4] x, int64[rows,tokens] attention_mask) => (float[?,?,?] y) { y = Neg(x) }");
  EXPECT_EQ(reportOf(text, {.dimensions = {{"rows", 3}, {"tokens", 16}}, .pack = true}).batchSize, 3);
}

TEST(Report, SaysWhenItsTimeLiesInUncheckedOperations) {
  const auto convolution = [](int groups) {
    return reportOf(
        onnxModel(formatted(R"(g (float[2,64,56,56] x) => (float[?,?,?,?] y) <int64[4] size = {{64, {}, 7, 7}}> {{
        w = ConstantOfShape<value = float[1] {{1}}>(size)
        y = Conv<group = {}>(x, w) }})",
                            64 / groups, groups)));
  };
  EXPECT_THAT(convolution(64).warnings,
              ElementsAre(AllOf(HasSubstr("no measurement"), HasSubstr("grouped convolutions"))));
  EXPECT_EQ(convolution(1).unchecked.share, 0);
}

TEST(Report, TakesOtherFittedConstantsButAnArchiveDoesNot) {
  const CompilerOptions slower{.engineOptions = {{"fitted.exchange_setup_cycles", "5000"}}};
  EXPECT_GT(reportOnBertsMemory(1, slower).cycles.exchange, reportOnBertsMemory(1).cycles.exchange);
  EXPECT_ERROR(Compiler::compile(modelOfRows(2), {}, slower), "cannot be kept in an archive");
}

TEST(Report, IsWhatTheCompilerSummarises) {
  EXPECT_EQ(Compiler::compileAndGetSummaryReport(modelOfRows(2), {}, {}), toText(reportOf(modelOfRows(2))));
  EXPECT_ERROR(reportOf(modelOfRows(2), {.ipuVersion = "cpu"}), "no tile plan");
}

}  // namespace
}  // namespace poprt::test
