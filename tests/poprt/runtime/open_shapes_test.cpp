// One archive and one runner for requests of any shape.
#include <fstream>

#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

/// One layer as PyTorch exports it, with its shapes computed by operators and a table of 8 positions.
std::string encoder() {
  return onnxModel(R"(
    g (float[batch,tokens,4] x, float[batch,tokens] mask) => (float[?,?,?] y)
      <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 2}, int64[1] rest = {-1}, int64[2] middle = {1, 2},
       float[8,1] table = {0, 1, 2, 3, 4, 5, 6, 7}, float[4] ones = {1, 1, 1, 1}, float[4] bias = {1, 2, 3, 4},
       float[4,4] w = {1, 0, 2, 0, 0, -1, 0, 1, 1, 1, 0, 0, 0, 0, -2, 1}> {
      tokens = Shape<start = 1, end = 2>(x)
      positions = Slice(table, zero, tokens, zero)
      placed = Add(x, positions)
      product = MatMul(placed, w)
      projected = Add(product, bias)
      shape = Shape(projected)
      leading = Slice(shape, zero, two)
      splitShape = Concat<axis = 0>(leading, heads)
      split = Reshape(projected, splitShape)
      q = Transpose<perm = [0, 2, 1, 3]>(split)
      k = Transpose<perm = [0, 2, 3, 1]>(split)
      scores = MatMul(q, k)
      wide = Unsqueeze(mask, middle)
      masked = Add(scores, wide)
      weights = Softmax(masked)
      context = MatMul(weights, q)
      back = Transpose<perm = [0, 2, 1, 3]>(context)
      joinedShape = Concat<axis = 0>(leading, rest)
      joined = Reshape(back, joinedShape)
      y = LayerNormalization(joined, ones, bias)
    })");
}

std::vector<Array> textOf(Random& random, int64_t batch, int64_t tokens) {
  return {randomFloats(random, {batch, tokens, 4}), randomFloats(random, {batch, tokens})};
}

std::vector<std::string> primitivesOf(CompilerOptions options) {
  const Folder folder;
  options.serializeIr = true;
  options.serializedIrDest = folder / "ir";
  Compiler::compile(encoder(), {}, options);
  std::vector<std::string> found;
  std::istringstream lines(readFile(folder / "ir"));
  for (std::string value, sign, definition, rest; lines >> value >> sign >> definition && std::getline(lines, rest);) {
    if (definition.find('(') != std::string::npos) found.push_back(definition.substr(0, definition.find('(')));
  }
  return found;
}

TEST(OpenShapes, DescriptorsNameTheOpenAxes) {
  ModelRunner runner(Compiler::compile(encoder(), {}));
  EXPECT_THAT(runner.getExecuteInputs().at(0).shape, ElementsAre(-1, -1, 4));
  EXPECT_THAT(runner.getExecuteOutputs().at(0).axisNames, ElementsAre("batch", "tokens", ""));
  EXPECT_ERROR(runner.execute({}, {}), "use ModelRunner::run");
  EXPECT_ERROR(Compiler::compile(encoder(), {}, {.ipuVersion = "ipu21"}), "--dim batch=1 --dim tokens=1");
}

TEST(OpenShapes, FusionsFireAsForFixedOnes) {
  std::vector<std::string> expected = primitivesOf({.dimensions = {{"batch", 3}, {"tokens", 5}}});
  EXPECT_THAT(expected, testing::IsSupersetOf({"attention", "layer_norm"}));
  expected.insert(expected.begin(), "copy");  // The slice of positions is no longer a constant.
  EXPECT_EQ(primitivesOf({}), expected);
}

TEST(OpenShapes, ManyThreadsGetWhatFixedArchivesGive) {
  for (const char* precision : {"fp32", "fp16"}) {
    Random random;
    std::vector<std::pair<std::vector<Array>, Array>> cases;
    for (int64_t shape = 0; shape < 40; ++shape) {
      const int64_t batch = 1 + shape / 8;
      const int64_t tokens = 1 + shape % 8;
      ModelRunner fixed(Compiler::compile(
          encoder(), {},
          {.ipuVersion = "cpu", .dimensions = {{"batch", batch}, {"tokens", tokens}}, .precision = precision}));
      const std::vector<Array> inputs = textOf(random, batch, tokens);
      cases.emplace_back(inputs, runShaped(fixed, inputs).at(0));
    }
    ModelRunner runner(Compiler::compile(encoder(), {}, {.precision = precision}));
    std::vector<std::jthread> clients;
    while (clients.size() < 4) {
      clients.emplace_back([&, own = Random(clients.size())]() mutable {
        for (int request = 0; request < 60; ++request) {
          const auto& [inputs, expected] = cases[own.between(0, 39)];
          EXPECT_TRUE(isClose(runShaped(runner, inputs).at(0), expected, 1e-2, 1e-2));
        }
      });
    }
  }
}

TEST(OpenShapes, AnEmptyRequestGetsEmptyOutputs) {
  ModelRunner runner(Compiler::compile(encoder(), {}));
  Random random;
  EXPECT_EQ(runShaped(runner, textOf(random, 0, 3)).at(0).type().shape, Shape({0, 3, 4}));
  EXPECT_EQ(runShaped(runner, textOf(random, 2, 0)).at(0).type().shape, Shape({2, 0, 4}));
}

TEST(OpenShapes, ARequestThatTheModelCannotTakeFailsAloneWithNames) {
  ModelRunner runner(Compiler::compile(encoder(), {}));
  Random random;
  EXPECT_ERROR(runShaped(runner, textOf(random, 1, 9)), "'x' [1,9,4], 'mask' [1,9]: node 'placed': cannot broadcast");
  EXPECT_ERROR(runShaped(runner, {randomFloats(random, {1, 2, 4}), randomFloats(random, {1, 3})}),
               "axis 1 of input 'mask' differs");
  EXPECT_ERROR(runShaped(runner, {randomFloats(random, {1, 2, 5}), randomFloats(random, {1, 2})}),
               "input 'x' is float32[1,2,5], but the model takes float32[batch,tokens,4]");
  EXPECT_NO_THROW(runShaped(runner, textOf(random, 1, 8)));
}

// The transposition reads through the reshape, so no step is left to notice that it does not fit.
TEST(OpenShapes, AReshapeThatTakesNoStepIsStillChecked) {
  ModelRunner runner(Compiler::compile(
      onnxModel(
          "g (float[n] x) => (float[?,?] y) <int64[2] s = {-1, 2}> { pairs = Reshape(x, s) y = Transpose(pairs) }"),
      {}));
  EXPECT_TRUE(isClose(runShaped(runner, {floats({4}, {1, 2, 3, 4})}).at(0), floats({2, 2}, {1, 3, 2, 4})));
  EXPECT_ERROR(runShaped(runner, {floats({5}, {1, 2, 3, 4, 5})}), "node 'pairs' cannot reshape [n]");
}

// PyTorch's index_copy is exported this way.
TEST(OpenShapes, ASizeMayBeScatteredIntoAShape) {
  ModelRunner runner(Compiler::compile(onnxModel(R"(
    g (float[n,1] x) => (float[?,?] y) <int64[1] second = {1}, int64[1] two = {2}> {
      shape = Shape(x)
      wider = ScatterElements(shape, second, two)
      y = Expand(x, wider)
    })"),
                                       {}));
  EXPECT_TRUE(isClose(runShaped(runner, {floats({3, 1}, {1, 2, 3})}).at(0), floats({3, 2}, {1, 1, 2, 2, 3, 3})));
}

TEST(OpenShapes, ALoweringThatNeedsNumbersSaysWhichFlagsGiveThem) {
  const std::string model =
      onnxModel("g (double[n,1,1] x, double[1,1,1] w) => (double y) { [steps] y = RNN(x, w, w) }");
  EXPECT_THAT(errorFrom([&] { Compiler::compile(model, {}); }),
              AllOf(HasSubstr("node 'steps' (RNN): it needs a fixed size, and not 'n'"), HasSubstr("--dim n=1")));
}

TEST(OpenShapes, MemoryIsLimitedAndFollowsTheRecentRequests) {
  RuntimeConfig config;
  config.maxRequestBytes = 100'000'000;
  ModelRunner runner(
      Compiler::compile(
          onnxModel("g (float[n,1] x) => (float[1,1] y) { t = Transpose(x) all = Mul(x, t) y = ReduceMax(all) }"), {}),
      config);
  const auto send = [&](int64_t size) {
    return runShaped(runner, {floats({size, 1}, std::vector<double>(size, 2))}).at(0);
  };
  EXPECT_ERROR(send(100'000), "past the limit of 100000000 (maxRequestBytes)");

  const auto residentBytes = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * getpagesize();
  };
  send(3);
  EXPECT_TRUE(isClose(send(3000), floats({1, 1}, {4})));
  const int64_t most = residentBytes();
  for (int request = 0; request < 10; ++request) EXPECT_TRUE(isClose(send(3), floats({1, 1}, {4})));
  EXPECT_LT(residentBytes(), most - 30'000'000);  // That request took 36 MB.
}

TEST(OpenShapes, AShapeThatWasDroppedIsPreparedAgain) {
  ModelRunner runner(Compiler::compile(onnxModel("g (float[n] x) => (float[1] y) { y = ReduceSum(x) }"), {}));
  for (int64_t request = 0; request < 1200; ++request) {
    const int64_t size = request % 600;  // More than the executor keeps.
    const Array y = runShaped(runner, {floats({size}, std::vector<double>(size, 1))}).at(0);
    ASSERT_TRUE(isClose(y, floats({1}, {static_cast<double>(size)})));
  }
}

}  // namespace
}  // namespace poprt::test
