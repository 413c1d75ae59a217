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
Target withoutLayoutCost() {
  Target target = targetNamed("ipu21");
  target.operandLayoutCyclesPerByte = 0;
  return target;
}

TEST(CycleModel, MatchesOneMeasuredMatrixVertex) {
  const Target target = withoutLayoutCost();
  for (const auto& [rows, measured] : {std::pair(16, 402), {128, 845}, {512, 2381}, {2048, 8525}}) {
    EXPECT_NEAR(matMulCycles({target, {}}, DataType::F16, true, rows, 16, 16), measured, 0.02 * measured);
  }
}

TEST(CycleModel, ApproachesThePublishedPeaks) {
  const Target target = withoutLayoutCost();
  const auto teraflops = [&](DataType type, bool halfPartials) {
    return 2.0 * 60'000 * 64 * 64 / matMulCycles({target, {}}, type, halfPartials, 60'000, 64, 64) * target.tiles *
           target.clockHz / 1e12;
  };
  EXPECT_NEAR(teraflops(DataType::F16, true), 280, 3);
  EXPECT_NEAR(teraflops(DataType::F16, false), 140, 2);
  EXPECT_NEAR(teraflops(DataType::F32, false), 70, 1);
}

TEST(CycleModel, TheBusiestTileSetsThePaceOfAnExchange) {
  Target target = targetNamed("ipu2");
  target.exchangeSetupCycles = 0;
  target.exchangeEfficiency = 1;
  const auto cycles = [&](std::vector<std::vector<TileId>> groups, std::vector<Message> messages) {
    return cyclesOf({target, {}}, Exchange{1, 2, std::move(groups), std::move(messages)});
  };
  const auto from = [](TileId sender, int32_t group) { return Message{sender, group, 0, 0, 400}; };
  EXPECT_EQ(cycles({{2, 4, 6}}, {from(0, 0)}).exchange, 100);  // A multicast is sent once.
  EXPECT_EQ(cycles({{2}, {4}}, {from(0, 0), from(0, 1)}).exchange, 200);
  EXPECT_EQ(cycles({{2, 4}}, {from(0, 0), from(1, 0)}).exchange, 200);
  EXPECT_EQ(cycles({{2, 3}}, {from(0, 0), from(1, 0)}).exchange, 100);    // Neighbours listen together.
  EXPECT_EQ(cycles({{2}}, {{0, 0, 0, 0, 2, 100, 64, 2}}).compute, 2100);  // Single halves must be regrouped first.
}

}  // namespace
}  // namespace poprt::test
