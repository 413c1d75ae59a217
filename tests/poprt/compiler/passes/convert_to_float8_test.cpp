#include "runtime/base/text.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// y = x * 64 rows of these two weights.
std::string productWith(const std::string& weights, int rows = 1) {
  return onnxModel(formatted("g (float[{0},64] x) => (float[{0},2] y) <float[64,2] w = {{{1}}}> {{ y = MatMul(x, w) }}",
                             rows, join(std::vector(64, weights), ",")));
}

Array filledWith(double value) {
  return tabulate({DataType::F32, {1, 64}}, [=](const Shape&) { return value; });
}

void expectResult(const CompilerOptions& options, const std::string& weights, double x, const std::vector<double>& y) {
  for (const auto& outputs :
       runOnBothSimulators(Compiler::compile(productWith(weights), {}, options), {filledWith(x)})) {
    EXPECT_TRUE(isClose(outputs[0], floats({1, 2}, y), 2e-3, 0)) << options.precision;
  }
}

TEST(Float8, RoundsOperandsToThreeBitsOfMantissa) {
  // 1.2 becomes 1.25, and 1.1 becomes 1.125.
  expectResult({.precision = "fp8"}, "1.2, 1", 1.1, {64 * 1.25 * 1.125, 64 * 1.125});
  expectResult({.precision = "fp8_weight"}, "1.2, 1", 1.1, {64 * 1.25 * 1.1, 64 * 1.1});
  expectResult({.precision = "fp8", .fp8SkipOpNames = {"y"}}, "1.2, 1", 1.1, {64 * 1.2 * 1.1, 64 * 1.1});
}

TEST(Float8, ScalesSuitWeightsOfAnySizeAndTheCalibration) {
  expectResult({.precision = "fp8"}, "512, -1024", 0.125, {4096, -8192});
  const std::string tiny = "0.000244140625, 0.0001220703125";
  const Array large = filledWith(4096);
  expectResult(
      {.precision = "fp8", .calibrationInputs = {{"x", {large.type().info(), std::string(large.evaluate().text())}}}},
      tiny, 4096, {64, 32});
}

TEST(Float8, RunsOnTheMatrixUnitAtItsOwnRate) {
  const auto productCycles = [](const char* precision) {
    const auto executable = Compiler::compile(productWith("1, 2", 100'000), {}, {.precision = precision});
    const Program program = device::link(executable->getPopefModel()).program;
    const TilePlan& plan = *program.tilePlan;
    const auto step = std::ranges::find_if(plan.program.steps,
                                           [](const Step& each) { return epilogueOf(each.primitive) != nullptr; });
    return plan.steps.at(step - plan.program.steps.begin()).cycles.total();
  };
  EXPECT_LT(productCycles("fp8"), productCycles("fp16") * 3 / 4);
}

TEST(Float8, RefusesWhatItCannotHonour) {
  const auto compile = [](const CompilerOptions& options) { Compiler::compile(productWith("1, 2"), {}, options); };
  EXPECT_ERROR(compile({.ipuVersion = "ipu2", .precision = "fp8_weight"}), "ipu2 has no float8");
  EXPECT_ERROR(compile({.partialsType = "float", .precision = "fp8"}), "partials_type");
  EXPECT_ERROR(compile({.constantWeights = false, .precision = "fp8"}), "constant_weights");
  EXPECT_ERROR(compile({.precision = "fp8", .fp8SkipOpNames = {"ghost"}}), "'ghost'");
  EXPECT_ERROR(compile({.precision = "fp16", .fp8SkipOpNames = {"y"}}), "needs precision fp8");
  EXPECT_ERROR(compile({.precision = "fp8", .calibrationInputs = {{"ghost", {}}}}), "no input 'ghost'");
}

}  // namespace
}  // namespace poprt::test
