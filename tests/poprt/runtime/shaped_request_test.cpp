// ModelRunner::run and runAsync, whose tensors carry their types and shapes.
#include "poprt/runtime/model_fusion_runner.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

InputTensors tensorsOf(const Rows& rows) {
  return {{"x", {{std::ssize(rows.x)}, rows.x}}, {"divisor", {{std::ssize(rows.divisor)}, rows.divisor}}};
}

RuntimeConfig byRows() { return {.timeoutNS = 1us, .batchingDim = 0}; }

TEST(ShapedRequest, TheRunnerSizesOutputsThatOutliveIt) {
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};
  const OutputTensors outputs = ModelRunner(Compiler::compile(onnxModel(R"(
    g (float[2,3] x) => (float[3,2] turned, int64 where) {
      turned = Transpose(x)
      flat = Flatten<axis = 0>(x)
      where = ArgMax<axis = 1, keepdims = 0>(flat)
    })"),
                                                              {}))
                                    .run({{"x", {{2, 3}, x}}});
  EXPECT_THAT(outputs.at("turned").shape(), ElementsAre(3, 2));
  EXPECT_THAT(outputs.at("turned").toVector<float>(), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_EQ(*outputs.at("where").data<int64_t>(), 5);
  EXPECT_ERROR(outputs.at("where").data<int32_t>(), "is int64[1], and cannot be read as int32");
}

TEST(ShapedRequest, AShapeOfTheSameCountIsRefused) {
  ModelRunner runner(Compiler::compile(onnxModel("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }"), {}));
  const std::vector<float> x(6);
  EXPECT_ERROR(runner.run({{"x", {{3, 2}, x}}}), "input 'x' is float32[3,2], but the model takes float32[2,3]");
  EXPECT_ERROR(runner.run({{"x", {{6}, x}}}), "is float32[6]");
  EXPECT_ERROR(runner.run({{"x", {{2, 3}, std::vector<int32_t>(6)}}}), "is int32[2,3]");
  EXPECT_ERROR(runner.runAsync({{"x", {{2, 3}, std::vector<float>(5)}}}), "has 20 bytes, but float32[2,3] takes 24");
  EXPECT_ERROR(runner.run({{"x", {{DataType::F32, {2, 3}}, {nullptr, 24}}}}), "input 'x' is a null pointer");
  EXPECT_ERROR(runner.run({}), "input 'x' is missing");
  EXPECT_ERROR(runner.run({{"x", {{2, 3}, x}}, {"z", {{2, 3}, x}}}), "unknown input 'z'");
  EXPECT_ERROR(runner.run({{"x", {{2, 3}, x}}}, {{"z", {}}}), "unknown output 'z'");
}

TEST(ShapedRequest, TheBatchingAxisTakesAnySize) {
  ModelRunner runner(rowModel(), byRows());
  for (const int64_t count : {0, 1, 3, 4, 5, 11}) {
    Rows rows(count, 7);
    for (const OutputTensors& outputs : {runner.run(tensorsOf(rows)), runner.runAsync(tensorsOf(rows)).get()}) {
      EXPECT_THAT(outputs.at("y").shape(), ElementsAre(count));
      rows.y = outputs.at("y").toVector<int64_t>();
      EXPECT_TRUE(rows.isRight());
    }
  }
  Rows uneven(3);
  uneven.divisor.pop_back();
  EXPECT_ERROR(runner.run(tensorsOf(uneven)), "'divisor' is int64[2], but the model takes int64[3]; input 'x' sets");
  for (const int64_t rows : {int64_t{-1}, INT64_MAX})
    EXPECT_ERROR(runner.run({{"x", {{rows}, uneven.x}}, {"divisor", {{rows}, uneven.x}}}), "input 'x'");
}

TEST(ShapedRequest, RowsMayLieOnALaterAxis) {
  ModelRunner runner(Compiler::compile(onnxModel("g (float[2,2] x) => (float[2,2] y) { y = Neg(x) }"), {}),
                     {.timeoutNS = 1us, .batchingDim = 1});
  const HostTensor once = runner.run({{"x", {{2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6}}}}).at("y");
  EXPECT_THAT(once.toVector<float>(), ElementsAre(-1, -2, -3, -4, -5, -6));
  EXPECT_THAT(runner.run({{"x", once}}).at("y").toVector<float>(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(ShapedRequest, ACallersBufferIsWrittenOnlyOnSuccess) {
  ModelRunner runner(rowModel(), byRows());
  Rows rows(6);
  std::vector<int64_t> buffer(8, -1);
  rows.divisor.back() = 0;
  EXPECT_ERROR(runner.run(tensorsOf(rows), {{"y", viewOf(buffer)}}), "division by zero");
  EXPECT_THAT(buffer, testing::Each(-1));

  rows.divisor.back() = 1;
  const HostTensor y = runner.run(tensorsOf(rows), {{"y", viewOf(buffer)}}).at("y");
  EXPECT_EQ(y.data<int64_t>(), buffer.data());
  EXPECT_THAT(buffer, ElementsAre(1, 2, 3, 4, 5, 1'000'005, -1, -1));
  EXPECT_ERROR(runner.run(tensorsOf(rows), {{"y", {buffer.data(), 47}}}), "'y' has 47 bytes, but int64[6] takes 48");
}

TEST(ShapedRequest, ABadRequestFailsAloneAndAFutureMayBeDropped) {
  ModelRunner runner(rowModel(), {.timeoutNS = 0ns, .batchingDim = 0});
  Rows bad(1);
  bad.divisor = {0};
  const Rows dropped(1);
  const Rows good(2, 40);
  std::future<OutputTensors> failing = runner.runAsync(tensorsOf(bad));
  runner.runAsync(tensorsOf(dropped));
  EXPECT_THAT(runner.run(tensorsOf(good)).at("y").toVector<int64_t>(), ElementsAre(41, 42));
  EXPECT_ERROR(failing.get(), "division by zero");
}

TEST(ShapedRequest, OutputsPastTheLimitAreRefused) {
  RuntimeConfig config = byRows();
  config.maxRequestBytes = 80;
  ModelRunner runner(rowModel(), config);
  EXPECT_NO_THROW(runner.run(tensorsOf(Rows(10))));
  EXPECT_ERROR(runner.run(tensorsOf(Rows(11))), "'y' int64[11], the request is past the limit of 80 bytes");
}

TEST(ShapedRequest, TheInputsPickAFusedModel) {
  ModelFusionRunner runner(Compiler::compileFused({{onnxModel("g (float[1] x) => (float[1] y) { y = Neg(x) }")},
                                                   {onnxModel("g (float[2] x) => (float[2] y) { y = Abs(x) }")}}));
  const OutputTensors outputs = runner.run({{"graph1/x", {{2}, std::vector<float>{-1, 2}}}});
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_THAT(outputs.at("graph1/y").toVector<float>(), ElementsAre(1, 2));
}

}  // namespace
}  // namespace poprt::test
