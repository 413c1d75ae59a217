#include <cmath>

#include "poprt/logging.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// Both simulators must give the expected output in fp16.
void expectInHalf(const std::string& graph, const std::vector<Array>& inputs, const Array& expected, double tolerance,
                  const std::vector<std::string>& kept = {}) {
  const auto executable = Compiler::compile(onnxModel(graph), {}, {.precision = "fp16", .fp16SkipOpTypes = kept});
  for (const std::vector<Array>& outputs : runOnBothSimulators(executable, inputs)) {
    EXPECT_TRUE(isClose(outputs.at(0), expected, tolerance, tolerance));
  }
}

TEST(Half, RoundsWhatItStoresUnlessTheOperatorIsKept) {
  const std::string graph = "g (float[1,1] x) => (float[1,1] y) <float[1,1] w = {1}> { y = MatMul(x, w) }";
  expectInHalf(graph, {floats({1, 1}, {2049})}, floats({1, 1}, {2048}), 0);
  expectInHalf(graph, {floats({1, 1}, {2049})}, floats({1, 1}, {2049}), 0, {"MatMul"});
}

TEST(Half, StoresWeightsOnceAndInHalf) {
  const std::string model = onnxModel(R"(g (float[1,64] x) => (float[1,64] y) <int64[2] s = {64, 64}> {
    w = ConstantOfShape<value = float[1] {0.5}>(s)
    y = MatMul(x, w) })");
  const auto tensors = Compiler::compile(model, {}, {.precision = "fp16"})->getPopefModel()->tensors;
  ASSERT_EQ(tensors.size(), 1);
  EXPECT_EQ(tensors[0].size(), 64 * 64 * 2);
}

TEST(Half, StatisticsDoNotOverflow) {
  const Array large = floats({1, 4}, {3000, -3000, 3000, -3000});
  const Array signs = floats({1, 4}, {1, -1, 1, -1});
  expectInHalf(R"(g (float[1,4] x) => (float[1,4] y) <float tiny = {1e-12}> {
    squares = Mul(x, x)
    mean = ReduceMean(squares)
    offset = Add(mean, tiny)
    root = Sqrt(offset)
    y = Div(x, root) })",
               {large}, signs, 1e-3);
  expectInHalf("g (float[1,4] x) => (float[1,4] y) <float[4] s = {1, 1, 1, 1}> { y = LayerNormalization(x, s) }",
               {large}, signs, 1e-3);
  expectInHalf("g (float[1,4] x) => (float[1,1] y) { y = ReduceL2(x) }", {large}, floats({1, 1}, {6000}), 1e-3);
  expectInHalf("g (float[1,4] x) => (float[1,4] y) { y = Softmax(x) }", {large}, floats({1, 4}, {0.5, 0, 0.5, 0}), 0);
  expectInHalf("g (float[2] x) => (float[1] y) { y = ReduceSum(x) }", {floats({2}, {6e4, 6e4})}, floats({1}, {12e4}),
               0);
}

TEST(Half, ClampsConstantsWithAWarning) {
  std::string log;
  logging::setSink([&](logging::Level, const std::string& message) { log += message; });
  // An attention mask: 0 * -inf would be NaN.
  expectInHalf("g (float[2] x) => (float[2] y) <float lowest = {-3e38}> { y = Mul(x, lowest) }", {floats({2}, {0, 1})},
               floats({2}, {0, -65504}), 0);
  logging::setSink(nullptr);
  EXPECT_THAT(log, HasSubstr("'lowest' has 1 value(s) beyond float16's range"));
}

}  // namespace
}  // namespace poprt::test
