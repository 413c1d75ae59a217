#include <cmath>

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

TEST(Half, ASumStaysFloat32ThroughWhatReadsIt) {
  const std::string start = R"(g (float[64,2] x) => (float[1,2] y)
    <int64[1] rows = {0}, float[2,2] w = {0.5, 0, 0, 0.5}, float[2] ones = {1, 1}> { sum = ReduceSum(x, rows) )";
  std::vector<double> values;
  for (int row = 0; row < 64; ++row) values.insert(values.end(), {2000, -2000});
  expectInHalf(start + "y = MatMul(sum, w) }", {floats({64, 2}, values)}, floats({1, 2}, {64000, -64000}), 1e-3);
  expectInHalf(start + "y = LayerNormalization(sum, ones) }", {floats({64, 2}, values)}, floats({1, 2}, {1, -1}), 1e-3);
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

TEST(Half, KeepsConstantsBeyondItsRange) {
  expectInHalf("g (float[2] x) => (float[2] y) <float lowest = {-3e38}> { y = Mul(x, lowest) }", {floats({2}, {0, 1})},
               floats({2}, {0, -3e38}), 0);
  expectInHalf("g (float[1,1] x) => (float[1,1] y) <float[1,1] w = {1e6}> { y = MatMul(x, w) }", {floats({1, 1}, {2})},
               floats({1, 1}, {2e6}), 0);
  expectInHalf("g (float[1,1] x) => (float[1,1] y) <float[1,1] w = {1e-9}> { y = MatMul(x, w) }",
               {floats({1, 1}, {1e9})}, floats({1, 1}, {1}), 1e-6);
}

TEST(Half, KeepsPositionsAndIdsWhole) {
  const std::string rotary = R"((float[1,2] y) <float[1,2] frequencies = {1, 0.7}> {
    positions = Cast<to = 1>(p)
    angles = MatMul(positions, frequencies)
    y = Cos(angles) })";
  const Array expected = floats({1, 2}, {std::cos(4097), std::cos(4097 * 0.7)});
  expectInHalf("g (int64[1,1] p) => " + rotary, {integers({1, 1}, {4097})}, expected, 1e-3);
  expectInHalf("g (float[1,1] p) => " + rotary, {floats({1, 1}, {4097})}, expected, 1e-3);
  expectInHalf("g (int64[1] id, float[1] x) => (float[2] y) { f = Cast<to = 1>(id) y = Concat<axis = 0>(f, x) }",
               {integers({1}, {100'001}), floats({1}, {1})}, floats({2}, {100'001, 1}), 0);
}

TEST(Half, KeepsAnEpsilon) {
  const Array zeros = floats({1, 2}, {0, 0});
  for (const char* divisor : {"m = ReduceMean(x) d = Add(m, tiny)", "m = ReduceMax(x) d = Max(m, tiny)",
                              "m = ReduceMean(x) s = Add(m, tiny) d = Sqrt(s)", "m = MatMul(x, w) d = Add(m, tiny)"}) {
    for (const char* quotient : {"y = Div(x, d)", "r = Reciprocal(d) y = Mul(x, r)"}) {
      SCOPED_TRACE(divisor);
      expectInHalf(
          formatted("g (float[1,2] x) => (float[1,2] y) <float tiny = {{1e-12}}, float[2,1] w = {{1, 1}}> {{ {} {} }}",
                    divisor, quotient),
          {zeros}, zeros, 0);
    }
  }
}

TEST(Half, KeepsWhatALogarithmOrAnExponentialNeeds) {
  const std::string start = "g (float[1,2] x) => (float[1,2] y) ";
  expectInHalf(start + "{ p = Softmax(x) y = Log(p) }", {floats({1, 2}, {0, 20})}, floats({1, 2}, {-20, 0}), 1e-3);
  expectInHalf(start + "{ e = Exp(x) s = ReduceSum(e) y = Div(e, s) }", {floats({1, 2}, {12, 12})},
               floats({1, 2}, {0.5, 0.5}), 0);
}

TEST(Half, LargeValuesOutlastAProduct) {
  expectInHalf(R"(g (int64[1,5] id) => (float[1,1] y) <float[5,1] w = {1, 0, 0, 0, 0}, float[1,1] v = {2}> {
    f = Cast<to = 1>(id)  p = MatMul(f, w)  y = MatMul(p, v) })",
               {integers({1, 5}, {100'000, 0, 0, 0, 0})}, floats({1, 1}, {2e5}), 0);
}

// Row 0 sees only key 0. Row 1 is wholly masked, so that in float32 the mask swallows its scores.
TEST(Half, MasksDoNotOverflow) {
  const Array expected = floats({2, 1}, {10, 15});
  const std::vector inputs = {floats({2, 1}, {-4, -4}), floats({2, 1}, {10, 20})};
  for (const char* outputs : {"float[2,1] y", "float[2,1] y, float[2,2] weights"}) {  // Fused, and not.
    const auto graph = [&](const char* masking) {
      return formatted(R"(g (float[2,1] q, float[2,1] k, float[2,2] given) => ({}) <float big = {{-1e38}}> {{
        t = Transpose(k)  scores = MatMul(q, t)  {}  weights = Softmax(masked)  y = MatMul(weights, k) }})",
                       outputs, masking);
    };
    expectInHalf(graph("mask = Mul(given, big) once = Add(scores, mask) masked = Add(once, mask)"),
                 {inputs[0], inputs[1], floats({2, 2}, {0, 1, 1, 1})}, expected, 1e-3);
    expectInHalf(graph("mask = Transpose(given) masked = Add(scores, mask)"),
                 {inputs[0], inputs[1], floats({2, 2}, {0, -3e38, -3e38, -3e38})}, expected, 1e-3);
  }
}

}  // namespace
}  // namespace poprt::test
