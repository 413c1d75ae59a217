#include "poprt/runtime/lightrunner.hpp"

#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

/// Each kind of use of a weight, and an initializer that decides a shape.
std::string layersWith(const std::string& filter, const std::string& dense, const std::string& bias) {
  return onnxModel(formatted(R"(
    g (float[1,2,3] x) => (float[1,2] y, float[2] bias)
      <float[2,2,2] filter = {{{}}}, float[2,4] dense = {{{}}}, float[2] bias = {{{}}}, int64[2] flat = {{1, 4}}, float half = {{0.5}}> {{
      convolved = Conv(x, filter, bias)
      normal = BatchNormalization(convolved, bias, bias, bias, bias)
      row = Reshape(normal, flat)
      projected = Gemm<transB = 1>(row, dense, bias)
      y = Mul(projected, half)
    }})",
                             filter, dense, bias));
}

TEST(LightRunner, RunsOnItsCallersThread) {
  const Watched watched;
  LightRunner runner(rowModel()->getPopefModel(), {.replicaIdToDevice = {{0, watched.device}}});
  Rows rows(8);
  EXPECT_FALSE(rows.send(runner).isStillWaiting());
  EXPECT_TRUE(rows.succeeds());
  EXPECT_EQ(watched->awaitBatch(2), std::this_thread::get_id());
  rows.divisor[7] = 0;
  EXPECT_ERROR(rows.send(runner).future.get(), "division by zero");
  EXPECT_EQ(runner.getStatistics().failedRequests, 1);
  EXPECT_ERROR(runner.setInputAnchor("million", {}), "constantWeights=false");
}

TEST(LightRunner, NewWeightsActAsIfTheyHadBeenCompiledIn) {
  const Array x = floats({1, 2, 3}, {1, -2, 3, 0.5, 2, -1});
  const std::string before = layersWith("1,2,3,4,5,6,7,8", "1,0,1,0,0,1,0,1", "1,2");
  const std::string after = layersWith("2,0,-1,1,3,1,0,-2", "1,2,3,4,-4,-3,-2,-1", "3,4");
  for (const auto& [simulator, precision] : {std::pair("fast", "fp32"), {"tiles", "fp32"}, {"fast", "fp16"}}) {
    const auto executable = Compiler::compile(before, {}, {.constantWeights = false, .precision = precision});
    setenv("POPRT_SIMULATOR", simulator, 1);
    LightRunner runner(executable->getPopefModel());
    const auto expectSameAs = [&](BaseRunner& served, const std::string& model) {
      const std::vector<Array> outputs = execute(served, {x});
      for (std::size_t index = 0; const Array& expected : compileAndRun(model, {x}))
        EXPECT_TRUE(isClose(outputs[index++], expected, 1e-2));
    };
    std::vector<std::string> weights;
    for (const InputDesc& input : runner.getModelInputs()) {
      if (input.popefContainsTensorData) weights.push_back(input.name);
    }
    EXPECT_THAT(weights, testing::UnorderedElementsAre("filter", "dense", "bias"));

    std::map<std::string, std::vector<float>> values = {
        {"filter", {2, 0, -1, 1, 3, 1, 0, -2}}, {"dense", {1, 2, 3, 4, -4, -3, -2, -1}}, {"bias", {3, 4}}};
    for (auto& [name, value] : values) runner.setInputAnchor(name, viewOf(value));
    EXPECT_ERROR(runner.setInputAnchor("bias", viewOf(values["dense"])), "weight 'bias' has 32 bytes");
    EXPECT_ERROR(runner.setInputAnchor("flat", {}), "unknown weight 'flat'");
    values.clear();
    expectSameAs(runner, before);
    runner.updateWeights();
    expectSameAs(runner, after);
    runner.stop();
    runner.reload();
    expectSameAs(runner, after);
    ModelRunner other(executable);
    expectSameAs(other, before);
    unsetenv("POPRT_SIMULATOR");
  }
}

TEST(LightRunner, NoRequestSeesAMixtureOfWeights) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (float[1] x) => (float[1] y) <float[1] high = {0}, float[1] low = {0}> { sum = Add(x, high) y = Add(sum, low) })"),
                                            {}, {.constantWeights = false});
  LightRunner runner(executable->getPopefModel(),
                     {.replicaIdToDevice = {{0, DeviceManager().getDevice(1)}, {1, DeviceManager().getDevice(1)}}});
  std::vector<std::jthread> clients(3);
  for (std::jthread& client : clients) {
    client = std::jthread([&] {
      for (std::vector<float> x(5), y(5); y[0] < 200 * 1001;) {
        runner.execute({{"x", viewOf(x)}}, {{"y", viewOf(y)}});
        ASSERT_EQ(static_cast<int>(y[0]) % 1001, 0);
        ASSERT_THAT(y, testing::Each(y[0]));
      }
    });
  }
  for (int version = 1; version <= 200; ++version) {
    const std::array<float, 2> values = {1000.0F * version, 1.0F * version};
    runner.setInputAnchor("high", {values.data(), sizeof(float)});
    runner.setInputAnchor("low", {&values[1], sizeof(float)});
    runner.updateWeights();
    std::this_thread::yield();
  }
}

TEST(LightRunner, KeepsItsWeightsIfNewOnesCannotBeLoaded) {
  LightRunner runner(
      Compiler::compile(onnxModel(R"(g (float[1] x) => (float[1] y) <float[2] table = {5, 7}, int64[1] index = {1}> {
    found = Gather(table, index) y = Add(x, found) })"),
                        {}, {.constantWeights = false})
          ->getPopefModel());
  std::vector<int64_t> index = {2};
  runner.setInputAnchor("index", viewOf(index));
  EXPECT_ERROR(runner.updateWeights(), "index 2 is out of range");
  EXPECT_TRUE(isClose(execute(runner, {floats({1}, {0})})[0], floats({1}, {7})));
}

TEST(LightRunner, StopsSoThatAnotherCanUseItsDevice) {
  const LightRunnerConfig config{.replicaIdToDevice = {{0, DeviceManager().getDevice(1)}}};
  LightRunner first(rowModel()->getPopefModel(), config);
  first.stop();
  EXPECT_ERROR(Rows(4).run(first), "reload() it first");
  {
    LightRunner second(rowModel()->getPopefModel(), config);
    EXPECT_ERROR(first.reload(), "in use by another runner");
    EXPECT_TRUE(Rows(4).send(second).succeeds());
  }
  first.reload();
  EXPECT_TRUE(Rows(4).send(first).succeeds());
}

TEST(LightRunner, RefusesABoolThatIsNeitherFalseNorTrue) {
  const auto model = onnxModel("g (bool[1] x) => (bool[1] y) <bool[1] w = {1}> { y = Xor(x, w) }");
  LightRunner runner(Compiler::compile(model, {}, {.constantWeights = false})->getPopefModel());
  const uint8_t six = 6;
  runner.setInputAnchor("w", {&six, 1});
  EXPECT_ERROR(runner.updateWeights(), "'w' has a bool that is neither 0 nor 1");
}

}  // namespace
}  // namespace poprt::test
