#include "poprt/logging.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

const std::string kModel = R"(
  g (float[1,3] x) => (float[1] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}, int64 second = {1}> {
    product = MatMul(x, w)
    positive = Relu(product)
    y = Gather<axis = 1>(positive, second)
  })";

TEST(Compiler, WritesTheSameBytesFromAPathOrBytesToAFileOrAStream) {
  const Folder folder;
  std::ostringstream stream;
  Compiler::compileAndExport(onnxModel(kModel), {}, stream);
  Compiler::compileAndExport(folder.write("m.onnx", onnxModel(kModel)), {}, folder / "m.popef");
  EXPECT_EQ(readFile(folder / "m.popef"), stream.str());
  runtime::ModelRunner runner(folder / "m.popef");
  EXPECT_TRUE(isClose(execute(runner, {floats({1, 3}, {1, 1, 1})})[0], floats({1}, {12})));
}

TEST(Compiler, ReturnsAnyTensorOfTheGraph) {
  const Array x = floats({1, 3}, {-1, 0, 0});
  const std::vector<Array> outputs = compileAndRun(onnxModel(kModel), {x}, {}, {"positive", "product", "x", "second"});
  EXPECT_TRUE(isClose(outputs[0], floats({1, 2}, {0, 0})));
  EXPECT_TRUE(isClose(outputs[1], floats({1, 2}, {-1, -2})));
  EXPECT_TRUE(isClose(outputs[2], x));
  EXPECT_TRUE(isClose(outputs[3], integers({}, {1})));
}

TEST(Compiler, LeavesAnExistingFileAloneWhenItFails) {
  const Folder folder;
  const std::string model = folder.write("m.onnx", onnxModel(kModel));
  const std::string archive = folder.write("m.popef", "earlier");
  EXPECT_ERROR(Compiler::compileAndExport(model, {"z"}, archive), "unknown output 'z'");
  EXPECT_ERROR(Compiler::compileAndExport(model, {}, model), "would replace a file of the model");
  EXPECT_ERROR(
      Compiler::compileAndExport(model, {}, archive, {.serializeIr = true, .serializedIrDest = folder / "./m.popef"}),
      "the archive's own file");
  const std::string fullDisk = errorFrom([&] {
    const FileSizeLimit limit(300);
    Compiler::compileAndExport(model, {}, archive);
  });
  EXPECT_THAT(fullDisk, HasSubstr("m.popef': File too large"));
  EXPECT_EQ(readFile(archive), "earlier");
  EXPECT_THAT(folder.names(), ElementsAre("m.onnx", "m.popef"));
}

TEST(Compiler, NoticesAFailedStream) {
  std::ofstream full("/dev/full");
  EXPECT_ERROR(Compiler::compileAndExport(onnxModel(kModel), {}, full), "cannot write the archive");
}

TEST(Compiler, ReportsProgressFromNoneToAll) {
  std::vector<int> steps;
  const auto note = [&](int progress, int maximum) { steps.push_back(100 * progress / maximum); };
  Compiler::compile(onnxModel(kModel), {}, {.compilationProgressLogger = note});
  ASSERT_GT(steps.size(), 2);
  EXPECT_EQ(steps.front(), 0);
  EXPECT_EQ(steps.back(), 100);
  EXPECT_TRUE(std::ranges::is_sorted(steps));
}

TEST(CompilerOptions, SerializedIrShowsTheFusionsAndTheGatherSimplifier) {
  const Folder folder;
  CompilerOptions options{.serializeIr = true, .serializedIrDest = folder / "ir.txt"};
  Compiler::compile(onnxModel(kModel), {}, options);
  EXPECT_THAT(readFile(folder / "ir.txt"),
              AllOf(HasSubstr("low=0 : float32[1,2] \"product\""), Not(HasSubstr("gather"))));
  options.enableGatherSimplifier = false;
  Compiler::compile(onnxModel(kModel), {}, options);
  EXPECT_THAT(readFile(folder / "ir.txt"), HasSubstr("gather"));
  EXPECT_ERROR(Compiler::compile(onnxModel(kModel), {}, {.serializeIr = true}), "must be set together");
}

TEST(CompilerOptions, AnUnknownEngineOptionGetsAWarning) {
  std::string log;
  logging::setSink([&](logging::Level, const std::string& message) { log += message; });
  Compiler::compile(onnxModel(kModel), {}, {.engineOptions = {{"debug.colour", "blue"}}});
  logging::setSink(nullptr);
  EXPECT_THAT(log, HasSubstr("'debug.colour' is unknown"));
}

}  // namespace
}  // namespace poprt::test
