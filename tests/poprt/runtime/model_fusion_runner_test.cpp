#include "poprt/runtime/model_fusion_runner.hpp"

#include "poprt/runtime/runner_factory.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

std::string scaler() { return onnxModel("g (float[batch] x) => (float[?] y) <float[1] w = {3}> { y = Mul(x, w) }"); }

std::string multiplier() {
  return onnxModel("g (float[batch,n] x, int32[1] unused) => (float[?,?] y) { t = Transpose(x) y = MatMul(x, t) }");
}

std::shared_ptr<Executable> fused(CompilerOptions options = {}) {
  options.dimensions = {{"n", 3}, {"graph1/batch", 1}};
  options.batchSize = 2;
  return Compiler::compileFused({{scaler()}, {multiplier(), {}, "fp16"}}, options);
}

TEST(Fusion, TheNamesPickTheModelAndTheCyclesFollowIt) {
  std::vector<float> pair = {1, 2};
  std::vector<float> triple = {1, 2, 3};
  std::vector<float> unused(1);
  std::set<std::array<uint64_t, 2>> cycles;
  for (const char* simulator : {"fast", "tiles"}) {
    for (const bool grouped : {false, true}) {
      ModelRunner runner = runnerOn(simulator, fused({.groupHostSync = grouped}));
      std::vector<float> scaled(2);
      std::vector<float> square(1);
      runner.execute({{"graph1/x", viewOf(triple)}, {"graph1/unused", viewOf(unused)}}, {{"graph1/y", viewOf(square)}});
      const uint64_t first = runner.getStatistics().simulatedCycles;
      runner.execute({{"graph0/x", viewOf(pair)}}, {{"graph0/y", viewOf(scaled)}});
      EXPECT_THAT(square, ElementsAre(14));
      EXPECT_THAT(scaled, ElementsAre(3, 6));
      cycles.insert({first, runner.getStatistics().simulatedCycles - first});
    }
  }
  ASSERT_EQ(cycles.size(), 1);
  EXPECT_GT(cycles.begin()->front(), cycles.begin()->back());
}

TEST(Fusion, ValidationStaysOn) {
  ModelFusionRunner runner(fused());
  ASSERT_EQ(runner.getNumModels(), 2);
  EXPECT_THAT(runner.getExecuteInputs(1).at(0).shape, ElementsAre(1, 3));
  EXPECT_EQ(runner.getExecuteInputs().size(), 3);
  std::vector<float> values(2);
  const TensorMemoryView view = viewOf(values);
  EXPECT_ERROR(runner.execute({{"graph0/x", view}}, {{"graph1/y", view}}),
               "'graph0/x' picks model 0 and 'graph1/y' model 1");
  EXPECT_ERROR(runner.execute({{"x", view}}, {{"y", view}}), "names no tensor of the fused models");
  EXPECT_ERROR(runner.execute({{"graph1/x", view}}, {{"graph1/y", view}}), "'graph1/unused' is missing");
  for (const uint64_t bytes : {1, 4}) {
    const auto runWithIndex = [&](uint32_t index) {
      runner.execute({{"graph0/x", view}, {"index", {&index, bytes}}}, {{"graph0/y", view}});
    };
    runWithIndex(0);
    EXPECT_ERROR(runWithIndex(1), "'index' picks model 1");
    EXPECT_ERROR(runWithIndex(2), "the archive has 2 models");
  }
}

TEST(Fusion, EachModelBatchesItsOwnRows) {
  std::vector<float> values = {1, 2, 3, 4};
  {
    ModelFusionRunner runner(
        Compiler::compileFused({{scaler(), {}, "", 2}, {onnxModel("g (float[3] x) => (float[3] y) { y = Neg(x) }")}}),
        {.timeoutNS = 0ns, .batchingDim = 0});
    for (int index = 0; index < 4; ++index) {
      const TensorMemoryView row(&values[index], sizeof(float));
      runner.executeAsync({{formatted("graph{}/x", index % 2), row}}, {{formatted("graph{}/y", index % 2), row}});
    }
  }
  EXPECT_THAT(values, ElementsAre(3, -2, 9, -4));
}

TEST(Fusion, ModelsShareActivationMemoryButNotThatOfWeights) {
  const auto copiesOf = [](const std::string& graph, std::size_t count) {
    return Compiler::compileFused(std::vector<compiler::ModelToFuse>(count, {onnxModel(graph)}),
                                  {.ipuVersion = "ipu21"});
  };
  // The chip has 940 MB. Here the activations take 600 MB, and below the constant does.
  EXPECT_NO_THROW(copiesOf("g (float[75000000] x) => (float[75000000] y) { y = Neg(x) }", 3));
  EXPECT_ERROR(copiesOf(R"(g (int64 i) => (float y) <int64[1] size = {150000000}> {
    table = ConstantOfShape<value = float[1] {1}>(size) y = Gather(table, i) })",
                        2),
               "Out of memory on tile");
}

TEST(Fusion, EqualWeightsAreStoredOnce) {
  // Both multiply by the same large matrix. Their factors are of one type, and differ in the last element alone.
  const auto variant = [](int last) {
    return onnxModel(formatted(R"(
      g (float[1,128] x) => (float[1,128] y, float[2] z) <int64[2] size = {{128, 128}}, float[2] factors = {{1, {}}}> {{
        w = ConstantOfShape<value = float[1] {{0.5}}>(size)
        y = MatMul(x, w)
        largest = ReduceMax<keepdims = 0>(y)
        z = Mul(largest, factors)
      }})",
                               last));
  };
  const auto executable = Compiler::compileFused({{variant(2)}, {variant(3)}});
  std::size_t stored = 0;
  for (const popef::TensorReader& blob : executable->getPopefModel()->tensors) stored += blob.size();
  EXPECT_EQ(stored / (sizeof(float) * 128 * 128), 1);

  const std::vector<float> ones(128, 1);
  for (const char* simulator : {"fast", "tiles"}) {
    ModelRunner runner = runnerOn(simulator, executable);
    EXPECT_THAT(runner.run({{"graph0/x", {{1, 128}, ones}}}).at("graph0/z").toVector<float>(), ElementsAre(64, 128));
    EXPECT_THAT(runner.run({{"graph1/x", {{1, 128}, ones}}}).at("graph1/z").toVector<float>(), ElementsAre(64, 192));
  }
}

TEST(Fusion, ErrorsNameTheModelOrTheSetting) {
  EXPECT_ERROR(Compiler::compileFused({}), "no models to fuse");
  EXPECT_ERROR(Compiler::compileFused({{scaler()}, {multiplier()}}, {.batchSize = 1}),
               "model 1: shapes must be static");
  EXPECT_ERROR(Compiler::compileFused({{scaler(), {}, "fp64", 1}}), "model 0: unknown precision 'fp64'");
  EXPECT_ERROR(fused({.inputShapes = {{"graph0/unused", {1}}}}), "'graph0/unused', which none of the fused models has");
}

TEST(Fusion, TheFactoryBuildsWhatTheArchiveOrTheConfigCallsFor) {
  const auto isForFusion = [](const std::unique_ptr<BaseRunner>& runner) {
    return dynamic_cast<ModelFusionRunner*>(runner.get()) != nullptr;
  };
  EXPECT_TRUE(isForFusion(makeRunner(fused())));
  EXPECT_TRUE(isForFusion(makeRunner(Compiler::compile(scaler(), {}, {.enableModelFusion = true, .batchSize = 1}))));
  EXPECT_FALSE(isForFusion(makeRunner(rowModel())));
  EXPECT_ERROR(makeRunner(rowModel(), {.runnerType = RunnerType::ModelFusionRunner}),
               "needs an archive of fused models");
}

}  // namespace
}  // namespace poprt::test
