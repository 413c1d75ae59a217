#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

/// Each sample takes 4 MB in float32, and another 4 for its softmax.
const std::string& widening() {
  static const std::string kModel = onnxModel(R"(
    g (float[batch,1,1] x) => (float[?,?,?] y) <int64[3] size = {1, 1000, 1000}, int64[2] axes = {1, 2}> {
      squashed = Tanh(x)
      wide = Expand(squashed, size)
      scores = Softmax(wide)
      y = ReduceMax(scores, axes)
    })");
  return kModel;
}

std::string overflowOf(const std::string& model, CompilerOptions options) {
  options.ipuVersion = "ipu21";
  return errorFrom<Error>([&] { Compiler::compile(model, {}, options); });
}

int64_t numberAfter(const std::string& flag, const std::string& message) {
  const std::size_t start = message.find(flag);
  EXPECT_NE(start, std::string::npos) << message;
  return start == std::string::npos ? 0 : std::stoll(message.substr(start + flag.size()));
}

TEST(MemoryCures, NameABatchThatFitsAndThenNoIpus) {
  const std::string message = overflowOf(widening(), {.batchSize = 130});
  EXPECT_THAT(message, AllOf(HasSubstr("--precision fp16"), Not(HasSubstr("IPUs"))));
  const int64_t batch = numberAfter("It fits with --batch_size ", message);
  EXPECT_GE(batch, 32);
  EXPECT_THAT(Compiler::compileAndGetSummaryReport(widening(), {}, {.batchSize = batch}),
              testing::ContainsRegex("Fits +yes"));
}

TEST(MemoryCures, UseTheFlagThatGaveTheBatch) {
  EXPECT_THAT(overflowOf(widening(), {.dimensions = {{"batch", 130}}}), HasSubstr("It fits with --dim batch="));
  EXPECT_THAT(overflowOf(widening(), {.inputShapes = {{"x", {130, 1, 1}}}}),
              testing::ContainsRegex("It fits with --input_shape x=[0-9]+,1,1"));
}

TEST(MemoryCures, FollowTheBatchToALaterAxis) {
  const std::string model =
      onnxModel("g (float[?,1000000] x, float[2,?,1] state) => (float[?,?,?] y) { y = Add(x, state) }");
  EXPECT_THAT(overflowOf(model, {.inputShapes = {{"x", {130, 1'000'000}}, {"state", {2, 130, 1}}}}),
              testing::ContainsRegex("It fits with --input_shape state=2,[0-9]+,1 --input_shape x=[0-9]+,1000000"));
}

TEST(MemoryCures, NameABatchForFusedModels) {
  const CompilerOptions options{.ipuVersion = "ipu21", .batchSize = 130};
  EXPECT_ERROR(Compiler::compileFused({{widening()}, {widening()}}, options), "It fits with --batch_size ");
}

TEST(MemoryCures, LeaveOutWhatWouldNotHelp) {
  EXPECT_THAT(overflowOf(widening(), {.batchSize = 600, .precision = "fp16"}), Not(HasSubstr("--precision")));
  EXPECT_THAT(overflowOf(widening(), {.batchSize = 600}), Not(HasSubstr("--precision")));
  const std::string fixed = onnxModel("g (float[250,1000,1000] x) => (float[?,?,?] y) { y = Exp(x) }");
  EXPECT_THAT(overflowOf(fixed, {}), Not(HasSubstr("It fits")));
}

TEST(MemoryCures, NameEnoughIoTiles) {
  const std::string model = onnxModel("g (float[3,1000,1000] x) => (float[?,?,?] y) { y = Neg(x) }");
  const std::string message = overflowOf(model, {.numIOTiles = 16});
  EXPECT_THAT(message, HasSubstr("(an I/O tile)"));
  EXPECT_EQ(numberAfter("num_io_tiles=", message), 64);  // 24 MB need 38.
}

}  // namespace
}  // namespace poprt::test
