#include "poprt/report/report.hpp"

#include <nlohmann/json.hpp>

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

TEST(Report, WarnsWhereTheChipHasRunOutOfMemory) {
  EXPECT_THAT(reportOf(modelOfRows(45'000)).warnings, ElementsAre(HasSubstr("Graphcore's compiler may not fit")));
}

TEST(Report, IsWhatTheCompilerSummarises) {
  EXPECT_EQ(Compiler::compileAndGetSummaryReport(modelOfRows(2), {}, {}), toText(reportOf(modelOfRows(2))));
  EXPECT_ERROR(reportOf(modelOfRows(2), {.ipuVersion = "cpu"}), "no tile plan");
}

}  // namespace
}  // namespace poprt::test
