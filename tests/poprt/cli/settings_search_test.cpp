#include "poprt/cli/settings_search.hpp"

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// A model whose time and memory are straight lines in its batch, so that the best settings can be listed.
struct LinearModel {
  double fixedSeconds;
  double secondsEach;
  double fixedTiles;  // In tiles' memories.
  double tilesEach;

  report::Trial operator()(const report::Settings& settings) const {
    const double width = settings.precision == "fp32" ? 2 : 1;
    const auto batch = static_cast<double>(settings.batchSize);
    const auto ipus = static_cast<double>(settings.ipus);
    const double seconds = fixedSeconds + width * secondsEach * batch;
    const simulator::Target& target = simulator::targetNamed("");
    report::Report report{.target = &target,
                          .time = {.compute = seconds / ipus, .total = seconds / ipus, .latency = seconds},
                          .fits = true,
                          .tileBytes = {0},
                          .batchSize = settings.batchSize};
    report.poplar.activations = width * (fixedTiles / ipus + tilesEach * batch) * static_cast<double>(target.tileBytes);
    return {settings, report};
  }
};

report::Trial bestFor(const LinearModel& model, cli::SearchSpace space = {}) {
  space.precisions = {"fp32", "fp16"};
  const report::Tuning tuning = cli::searchSettings(space, model);
  EXPECT_LE(tuning.trials.size(), 60);
  return tuning.trials.at(tuning.picks.at(0));
}

TEST(SettingsSearch, ComesNearTheBestOfAllBatches) {
  Random random;
  for (int trial = 0; trial < 200; ++trial) {
    const LinearModel model{1e-5 * random.between(1, 100), 1e-6 * random.between(1, 100), 0.01 * random.between(0, 40),
                            1e-4 * random.between(1, 300)};
    const double limit = trial % 2 == 0 ? 1 : (model.fixedSeconds + model.secondsEach) * random.between(1, 9);
    const report::Trial best = bestFor(model, {.maxLatencySeconds = limit});
    EXPECT_LE(best.report.time.latency, limit);
    EXPECT_GE(best.report.margin(), simulator::kSafeMargin);

    // Doubling may stop at half of the largest batch that would do, but no lower.
    int64_t largest = 1;
    for (; model({largest + 1, "fp16"}).report.margin() >= simulator::kSafeMargin &&
           model({largest + 1, "fp16"}).report.time.latency <= limit;)
      ++largest;
    EXPECT_GE(best.samplesPerSecondEachIpu(), 0.9 * model({(largest + 1) / 2, "fp16"}).samplesPerSecondEachIpu());
  }
}

TEST(SettingsSearch, ComesCloseToALatency) {
  EXPECT_EQ(bestFor({0.01, 0.001, 0, 0.001}, {.maxLatencySeconds = 0.0215}).settings.batchSize, 11);
}

TEST(SettingsSearch, TakesTheIpusThatAModelNeeds) {
  const report::Settings settings = bestFor({1e-4, 1e-3, 3, 0.01}).settings;
  EXPECT_EQ(settings.ipus, 4);
  EXPECT_EQ(settings.options.at("num_ipus"), "4");
  EXPECT_EQ(settings.options.at("enable_pipelining"), "1");
}

TEST(SettingsSearch, KeepsFloat32WhereFloat16GainsNothing) {
  const auto indifferent = [](const report::Settings& settings) {
    return report::Trial{settings,
                         LinearModel{1e-4, 1e-4, 0, 0.01}({settings.batchSize, "fp32", settings.ipus}).report};
  };
  const report::Tuning tuning = cli::searchSettings({.precisions = {"fp32", "fp16"}}, indifferent);
  const report::Settings& best = tuning.trials.at(tuning.picks.at(0)).settings;
  EXPECT_EQ(best.precision, "fp32");
  EXPECT_EQ(best.ipus, 1);
}

TEST(SettingsSearch, SaysHowNearItCame) {
  EXPECT_ERROR(bestFor({0.002, 0.001, 0, 0.01}, {.maxLatencySeconds = 0.001}),
               "The nearest is fp16, batch 1, 1 IPU: 333 samples/s, latency 3.00 ms");
  EXPECT_ERROR(bestFor({0.002, 0.001, 0, 1.5}), "needs 50% more than a tile has");
}

}  // namespace
}  // namespace poprt::test
