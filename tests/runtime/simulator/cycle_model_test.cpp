// The expected figures are measurements of real chips; docs/ipu.md lists their sources.
#include "runtime/simulator/cycle_model.hpp"

#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

using namespace simulator;  // NOLINT(google-build-using-namespace)

double matMulCycles(const Chip& chip, DataType type, bool halfPartials, int64_t rows, int64_t depth, int64_t columns) {
  const Codelet codelet{MatMul{{.halfPartials = halfPartials}}, {{type, {rows, depth}}, {type, {depth, columns}}}};
  return cyclesOf(chip, Compute{{{.codelet = std::make_shared<Codelet>(codelet)}}}).compute;
}

/// The measurements are of the matrix unit alone.
Chip withoutLayoutCost() {
  static const Target kFreeCopies = [] {
    Target target = targetNamed("ipu21");
    target.copyBytesPerCycle = INFINITY;
    return target;
  }();
  Chip chip(kFreeCopies, {});
  chip.fitted.layoutCyclesPerByte = 0;
  return chip;
}

TEST(CycleModel, MatchesOneMeasuredMatrixVertex) {
  const Chip chip = withoutLayoutCost();
  for (const auto& [rows, measured] : {std::pair(16, 402), {128, 845}, {512, 2381}, {2048, 8525}}) {
    EXPECT_NEAR(matMulCycles(chip, DataType::F16, true, rows, 16, 16), measured, 0.02 * measured);
  }
}

TEST(CycleModel, ApproachesThePublishedPeaks) {
  const Chip chip = withoutLayoutCost();
  const auto teraflops = [&](DataType type, bool halfPartials) {
    return 2.0 * 60'000 * 64 * 64 / matMulCycles(chip, type, halfPartials, 60'000, 64, 64) * chip.target.tiles *
           chip.target.clockHz / 1e12;
  };
  EXPECT_NEAR(teraflops(DataType::F16, true), 280, 3);
  EXPECT_NEAR(teraflops(DataType::F16, false), 140, 2);
  EXPECT_NEAR(teraflops(DataType::F32, false), 70, 1);
}

TEST(CycleModel, TheBusiestTileSetsThePaceOfAnExchange) {
  Chip chip(targetNamed("ipu2"), {});
  chip.fitted = {.transposeCyclesPerRun = 2, .exchangeSetupCycles = 0, .exchangeEfficiency = 1, .relayoutShare = 0.25};
  const auto cycles = [&](std::vector<std::vector<TileId>> groups, std::vector<Message> messages) {
    return cyclesOf(chip, Exchange{1, 2, std::move(groups), std::move(messages)});
  };
  const auto from = [](TileId sender, int32_t group) { return Message{sender, group, 0, 0, 400}; };
  EXPECT_EQ(cycles({{2, 4, 6}}, {from(0, 0)}).exchange, 100);  // A multicast is sent once.
  EXPECT_EQ(cycles({{2}, {4}}, {from(0, 0), from(0, 1)}).exchange, 200);
  EXPECT_EQ(cycles({{2, 4}}, {from(0, 0), from(1, 0)}).exchange, 200);
  EXPECT_EQ(cycles({{2, 3}}, {from(0, 0), from(1, 0)}).exchange, 100);      // Neighbours listen together.
  EXPECT_EQ(cycles({{2}}, {{0, 0, 0, 0, 2, 100, 64, 2}}).compute, 200);     // Single halves must be transposed first.
  EXPECT_EQ(cycles({{2}}, {{0, 0, 0, 0, 10, 100, 64, 10}}).compute, 2100);  // So must runs that end within a word.
  EXPECT_EQ(cyclesOf(chip, Exchange{1, 2, {{2}}, {from(0, 0)}, true}).exchange, 25);
}

// One tile's part of 16 x [729,72] x [72,729] took 8,488 cycles, and regrouping its scores into rows 126,283.
TEST(CycleModel, MatchesTheMeasuredCopyOfScoresWithOddRows) {
  const Chip chip(targetNamed("ipu21"), {});
  const Primitive product = MatMul{{.halfPartials = true}};
  const auto tileCycles = [&](int64_t tokens) {
    const std::vector<TensorType> whole = {{DataType::F16, {16, tokens, 72}}, {DataType::F16, {16, 72, tokens}}};
    const Codelet part{.primitive = product,
                       .operands = {{DataType::F16, {365, 72}}, {DataType::F16, {72, 16}}},
                       .ragged = raggedRowsOf(chip, product, whole)};
    return static_cast<double>(cyclesOf(chip, Compute{{{.codelet = std::make_shared<Codelet>(part)}}}).compute);
  };
  EXPECT_NEAR(tileCycles(729) - tileCycles(736), 126'283, 0.05 * 126'283);
  EXPECT_NEAR(tileCycles(736), 8488, 0.3 * 8488);  // Ours has the operands' layout too.
  const std::vector<TensorType> withWeights = {{DataType::F16, {16, 729, 72}}, {DataType::F16, {72, 729}}};
  EXPECT_FALSE(raggedRowsOf(chip, product, withWeights).result);
}

TEST(FittedConstants, AreFewAndCanBeReplacedByName) {
  static_assert(sizeof(Fitted) == kFittedNames.size() * sizeof(double));
  EXPECT_LE(kFittedNames.size(), 12);
  EXPECT_EQ(Fitted::with({{"relayout_share", 0.75}}).relayoutShare, 0.75);
  EXPECT_ERROR(Fitted::with({{"luck", 1}}), "no constant 'luck'");
  for (const double value : {0.0, -1.0, 1e300, std::nan("")})
    EXPECT_ERROR(Fitted::with({{"exchange_efficiency", value}}), "within a factor of 100");
}

}  // namespace
}  // namespace poprt::test
