#include "runtime/base/text.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/support/packs.hpp"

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

compiler::BoundInput samples(const Array& array) { return {array.type().info(), std::string(array.evaluate().text())}; }

TEST(Float8, RoundsOperandsToThreeBitsOfMantissa) {
  // 1.2 becomes 1.25, and 1.1 becomes 1.125.
  expectResult({.precision = "fp8", .fp8InputRanges = {{"y", 2}}}, "1.2, 1", 1.1, {64 * 1.25 * 1.125, 64 * 1.125});
  expectResult({.precision = "fp8_weight"}, "1.2, 1", 1.1, {64 * 1.25 * 1.1, 64 * 1.1});
  expectResult({.precision = "fp8", .fp8SkipOpNames = {"y"}}, "1.2, 1", 1.1, {64 * 1.2 * 1.1, 64 * 1.1});
}

TEST(Float8, ScalesSuitWeightsOfAnySizeAndTheCalibration) {
  expectResult({.precision = "fp8", .fp8InputRanges = {{"y", 2}}}, "512, -1024", 0.125, {4096, -8192});
  const std::string tiny = "0.000244140625, 0.0001220703125";
  // Only the last of five samples is large.
  const Array five = tabulate({DataType::F32, {5, 64}}, [](const Shape& at) { return at[0] == 4 ? 4096 : 1; });
  expectResult({.precision = "fp8", .calibrationInputs = {{"x", samples(five)}}}, tiny, 4096, {64, 32});
  const auto inPairs =
      Compiler::compile(productWith(tiny, 2), {}, {.precision = "fp8", .calibrationInputs = {{"x", samples(five)}}});
  const Array pair = tabulate({DataType::F32, {2, 64}}, [](const Shape&) { return 4096; });
  EXPECT_TRUE(isClose(runOnBothSimulators(inPairs, {pair})[0][0], floats({2, 2}, {64, 32, 64, 32})));
}

TEST(Float8, NeverGuessesARange) {
  EXPECT_ERROR(Compiler::compile(productWith("1, 2"), {}, {.precision = "fp8"}), "--calibrate");
  EXPECT_THAT(Compiler::compileAndGetSummaryReport(productWith("1, 2"), {}, {.precision = "fp8"}), HasSubstr("cycles"));

  const std::string model = onnxModel(R"(g (float[1,1] x, float[1,1] z) => (float[1,1] y) <float[1,1] w = {1.2}> {
    s = Add(x, z)  t = Tanh(s)  y = MatMul(t, w) })");
  const Array large = floats({1, 1}, {1000});
  EXPECT_TRUE(isClose(compileAndRun(model, {large, large}, {.precision = "fp8"})[0], floats({1, 1}, {1.25})));
  const auto calibrateOn = [&](const std::map<std::string, compiler::BoundInput>& data) {
    Compiler::compile(model, {}, {.precision = "fp8", .calibrationInputs = data});
  };
  EXPECT_ERROR(calibrateOn({{"x", samples(large)}}), "input 'z' too");
  EXPECT_ERROR(calibrateOn({{"x", samples(floats({2, 1}, {1, 2}))}, {"z", samples(floats({3, 1}, {1, 2, 3}))}}),
               "not as many samples");
  EXPECT_ERROR(calibrateOn({{"x", samples(floats({1, 2}, {1, 2}))}}), "neither samples nor batches");
}

TEST(Float8, ScalesChangeNoPlan) {
  std::string layers;
  for (int layer = 0; layer < 8; ++layer)
    layers += formatted("p{0} = MatMul(x{0}, w) x{1} = Relu(p{0}) ", layer, layer + 1);
  const std::string model = onnxModel(formatted(R"(g (float[64,64] x0) => (float[64,64] x8) <int64[2] s = {{64, 64}}> {{
    w = ConstantOfShape<value = float[1] {{0.5}}>(s) {} }})",
                                                layers));
  CompilerOptions options{.precision = "fp8"};
  const std::string withoutRanges = Compiler::compileAndGetSummaryReport(model, {}, options);
  for (int layer = 0; layer < 8; ++layer) options.fp8InputRanges[formatted("p{}", layer)] = 1 << layer;
  EXPECT_EQ(Compiler::compileAndGetSummaryReport(model, {}, options), withoutRanges);
}

TEST(Float8, CalibratesAModelForPacksOnRequests) {
  const std::string model =
      onnxModel("g (float[b,n,1] x) => (float[b,n,1] y) <float[1,1] w = {1.2}> { y = MatMul(x, w) }");
  const Array data = floats({3, 2, 1}, {1, 1, 1, 1, 1, 1024});
  runtime::PackRunner runner(Compiler::compile(model, {},
                                               {.dimensions = {{"b", 2}, {"n", 8}},
                                                .precision = "fp8",
                                                .calibrationInputs = {{"x", samples(data)}},
                                                .pack = true}),
                             patient());
  std::vector<Sequence> requests;
  requests.emplace_back(runner, 1, std::vector{floats({1, 1, 1}, {1024})});
  serveAll(std::move(runner), requests);
  EXPECT_TRUE(isClose(requests[0].results()[0], floats({1, 1, 1}, {1280})));
}

TEST(Float8, RunsOnTheMatrixUnitAtItsOwnRate) {
  const auto productCycles = [](const CompilerOptions& options) {
    const auto executable = Compiler::compile(productWith("1, 2", 100'000), {}, options);
    const Program program = device::link(executable->getPopefModel()).program;
    const TilePlan& plan = *program.tilePlan;
    const auto step = std::ranges::find_if(plan.program.steps,
                                           [](const Step& each) { return epilogueOf(each.primitive) != nullptr; });
    return plan.steps.at(step - plan.program.steps.begin()).cycles.total();
  };
  EXPECT_LT(productCycles({.precision = "fp8", .fp8InputRanges = {{"*", 1}}}),
            productCycles({.precision = "fp16"}) * 3 / 4);
}

TEST(Float8, RefusesWhatItCannotHonour) {
  const auto compile = [](const CompilerOptions& options) { Compiler::compile(productWith("1, 2"), {}, options); };
  EXPECT_ERROR(compile({.ipuVersion = "ipu2", .precision = "fp8_weight"}), "ipu2 has no float8");
  EXPECT_ERROR(compile({.partialsType = "float", .precision = "fp8"}), "partials_type");
  EXPECT_ERROR(compile({.constantWeights = false, .precision = "fp8"}), "constant_weights");
  EXPECT_ERROR(compile({.precision = "fp8", .fp8SkipOpNames = {"ghost"}}), "'ghost'");
  EXPECT_ERROR(compile({.precision = "fp16", .fp8SkipOpNames = {"y"}}), "needs precision fp8");
  EXPECT_ERROR(compile({.precision = "fp8", .calibrationInputs = {{"ghost", {}}}}), "no input 'ghost'");
  EXPECT_ERROR(compile({.precision = "fp8", .fp8InputRanges = {{"ghost", 1}}}), "names 'ghost'");
  EXPECT_ERROR(compile({.precision = "fp8", .fp8InputRanges = {{"y", -1}}}), "not a positive number");
}

}  // namespace
}  // namespace poprt::test
