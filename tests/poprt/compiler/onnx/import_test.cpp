#include <cmath>

#include "tests/support/models.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

std::string refusalOf(const std::string& model, const CompilerOptions& options = {}) {
  return errorFrom<Error>([&] { Compiler::compile(model, {}, options); });
}

const std::string kWeighted = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }";

TEST(OnnxFile, NamesWhatIsWrongWithAFile) {
  const Folder folder;
  EXPECT_THAT(refusalOf(folder / "missing.onnx"), HasSubstr("missing.onnx': No such file"));
  EXPECT_THAT(refusalOf(folder / ""), HasSubstr("it is a folder"));
  EXPECT_THAT(refusalOf(""), HasSubstr("the model is empty"));
  EXPECT_THAT(refusalOf(folder.write("empty.onnx", "")), HasSubstr("empty.onnx': it is empty"));
  EXPECT_THAT(refusalOf(folder.write("page.onnx", "<html>Not found</html>")), HasSubstr("not an ONNX model"));
  EXPECT_THAT(refusalOf(folder.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")),
              HasSubstr("git lfs pull"));
}

TEST(OnnxFile, RefusesEveryTruncation) {
  const Folder folder;
  const std::string model = onnxModel(kWeighted);
  // The last field imports a domain that this model does not use.
  for (std::size_t size = 1; size < model.rfind("local") - 4; ++size) {
    EXPECT_THAT(refusalOf(folder.write("cut.onnx", model.substr(0, size))), HasSubstr("truncated")) << size;
  }
}

TEST(OnnxFile, CompilesOrRefusesDamagedBytes) {
  const std::string model = onnxModel(R"(
    g (float[1,2,5,5] x) => (float[?] y) <float[2,1,1,1] w = {1, 2}, int64[2] s = {5, -1}> {
      c = Conv<group = 2, pads = [1, 0, 1, 0], strides = [2, 1]>(x, w)
      p = MaxPool<kernel_shape = [2, 1]>(c)
      r = Reshape(p, s)
      t = Transpose<perm = [1, 0]>(r)
      y = Softmax<axis = 0>(t)
    })");
  ASSERT_EQ(refusalOf(model), "(no error)");
  Random random;
  int refused = 0;
  for (int trial = 0; trial < trialsOf(2000); ++trial) {
    std::string damaged = model;
    damaged[random.between(0, std::ssize(model) - 1)] = static_cast<char>(random.between(0, random.flip() ? 8 : 255));
    refused += refusalOf(damaged) == "(no error)" ? 0 : 1;
  }
  EXPECT_GT(refused, trialsOf(1000));
}

class ExternalData : public testing::Test {
 protected:
  std::string modelWith(const std::map<std::string, std::string>& keys) const {
    return folder.write("model/m.onnx", modelWithExternalData(keys));
  }

  const Folder folder;
  const Array weights = floats({4}, {1, 2, 3, 4});
  const std::string bytes{weights.evaluate().text()};
};

TEST_F(ExternalData, IsReadFromASubfolderAtAnyOffset) {
  folder.write("model/data/w.bin", "abc" + bytes + "d");
  const std::string model = modelWith({{"location", "data/w.bin"}, {"offset", "3"}});
  EXPECT_TRUE(isClose(compileAndRun(model, {weights})[0], floats({4}, {2, 4, 6, 8})));
}

TEST_F(ExternalData, MayBeLinkedAlongWithItsModel) {
  std::filesystem::create_directory(folder / "snapshot");
  std::filesystem::create_symlink(modelWith({{"location", "w.bin"}}), folder / "snapshot/m.onnx");
  std::filesystem::create_symlink(folder.write("model/blob", bytes), folder / "snapshot/w.bin");
  EXPECT_EQ(refusalOf(folder / "snapshot/m.onnx"), "(no error)");
}

TEST_F(ExternalData, MayLieInHuggingFacesSharedStore) {
  namespace fs = std::filesystem;
  const std::string snapshot = folder / "hub/models--a--b/snapshots/1/onnx";
  fs::create_directories(snapshot);
  folder.write("hub/blobs/.huggingface-shared-blobs", "1\n");
  fs::create_symlink(folder.write("hub/models--a--b/blobs/small", modelWithExternalData({{"location", "w.bin"}})),
                     snapshot + "/m.onnx");
  const std::string blob = folder / "hub/models--a--b/blobs/large";
  fs::create_symlink(blob, snapshot + "/w.bin");
  fs::create_symlink(folder.write("hub/blobs/ab/abcd", bytes), blob);
  EXPECT_TRUE(isClose(compileAndRun(snapshot + "/m.onnx", {weights})[0], floats({4}, {2, 4, 6, 8})));

  fs::remove(blob);
  fs::create_symlink(folder.write("hub/token", bytes), blob);
  EXPECT_THAT(refusalOf(snapshot + "/m.onnx"), HasSubstr("outside the model's folder"));
}

TEST_F(ExternalData, MayHaveALengthOfZero) {
  folder.write("model/w.bin", bytes);
  const std::string model = modelWith({{"location", "w.bin"}, {"length", "0"}});
  EXPECT_TRUE(isClose(compileAndRun(model, {weights})[0], floats({4}, {2, 4, 6, 8})));
}

TEST_F(ExternalData, MustLieInTheModelsFolder) {
  const std::string outside = folder.write("model-2/w.bin", bytes);
  folder.write("model/other", "");
  std::filesystem::create_symlink(outside, folder / "model/link.bin");
  for (const std::string location : {outside.c_str(), "../model-2/w.bin", "a/../../model-2/w.bin", "link.bin"}) {
    EXPECT_THAT(refusalOf(modelWith({{"location", location}})), HasSubstr("outside the model's folder")) << location;
  }
}

TEST_F(ExternalData, IsNeverOverwritten) {
  const std::string data = folder.write("model/w.bin", bytes);
  const std::string model = modelWith({{"location", "w.bin"}});
  EXPECT_ERROR(Compiler::compileAndExport(model, {}, data), "would replace");
  EXPECT_THAT(refusalOf(model, {.serializeIr = true, .serializedIrDest = data}), HasSubstr("would replace"));
  EXPECT_EQ(readFile(data), bytes);
}

TEST_F(ExternalData, MustBeThereAndWhole) {
  folder.write("model/w.bin", bytes);
  EXPECT_THAT(refusalOf(modelWith({{"location", "gone.bin"}})),
              HasSubstr("initializer 'w': external data 'gone.bin' is missing"));
  EXPECT_THAT(refusalOf(modelWith({{"location", "w.bin"}, {"offset", "4"}})), HasSubstr("truncated"));
  EXPECT_THAT(refusalOf(modelWith({{"location", "w.bin"}, {"offset", "-4"}})), HasSubstr("not a number of bytes"));
  EXPECT_THAT(refusalOf(modelWith({{"location", "w.bin"}, {"length", "12"}})), HasSubstr("takes 16 bytes"));
  EXPECT_THAT(refusalOf(modelWithExternalData({{"location", "w.bin"}})), HasSubstr("give the model's path"));
}

const std::string kSymbolic = "g (float[batch,tokens] a, float[batch,tokens,1] b) => (float[?] y) { y = Relu(b) }";

TEST(InputShapes, ComeFromAnyOfThreeOptions) {
  const auto shapeWith = [](const CompilerOptions& options) {
    return runtime::ModelRunner(Compiler::compile(onnxModel(kSymbolic), {}, options)).getExecuteOutputs().at(0).shape;
  };
  EXPECT_THAT(shapeWith({.dimensions = {{"batch", 2}, {"tokens", 3}}}), ElementsAre(2, 3, 1));
  EXPECT_THAT(shapeWith({.dimensions = {{"tokens", 3}}, .batchSize = 4}), ElementsAre(4, 3, 1));
  EXPECT_THAT(shapeWith({.inputShapes = {{"a", {5, 6}}}}), ElementsAre(5, 6, 1));
}

TEST(InputShapes, SayWhichFlagIsMissingOrWrong) {
  const std::string model = onnxModel(kSymbolic);
  EXPECT_THAT(refusalOf(model, {.ipuVersion = "ipu21"}), HasSubstr("--dim batch=1 --dim tokens=1"));
  EXPECT_THAT(refusalOf(onnxModel("g (float[?] x) => (float[?] y) { y = Relu(x) }"), {.ipuVersion = "ipu21"}),
              HasSubstr("--input_shape x="));
  EXPECT_THAT(refusalOf(onnxModel("g (float[] x) => (float[?] y) { y = Relu(x) }")), HasSubstr("'x' [...]"));
  EXPECT_THAT(refusalOf(model, {.inputShapes = {{"c", {1}}}}), HasSubstr("unknown input 'c'"));
  EXPECT_THAT(refusalOf(model, {.dimensions = {{"words", 1}}}), HasSubstr("unknown dimension 'words'"));
  EXPECT_THAT(refusalOf(model, {.inputShapes = {{"b", {1, 2, 3}}}}),
              HasSubstr("does not suit input 'b' [batch,tokens,1]"));
  EXPECT_THAT(refusalOf(model, {.inputShapes = {{"a", {1, 2}}}, .dimensions = {{"tokens", 3}}}),
              HasSubstr("both 2 and 3"));
  EXPECT_THAT(refusalOf(model, {.inputShapes = {{"a", {-2, 2}}}}), HasSubstr("negative"));
  EXPECT_THAT(refusalOf(onnxModel(kWeighted), {.batchSize = 8}), HasSubstr("no input has an open first dimension"));
}

TEST(InputShapes, TheBatchSizeLeavesOtherDimensionsAlone) {
  const std::string model = onnxModel("g (float[batch,n] x, float[n] p) => (float[?] y) { y = Relu(p) }");
  EXPECT_THAT(refusalOf(model, {.ipuVersion = "ipu21", .batchSize = 1}), HasSubstr("--dim n=1"));
  const runtime::ModelRunner runner(Compiler::compile(model, {}, {.inputShapes = {{"x", {1, 8}}}, .batchSize = 1}));
  EXPECT_THAT(runner.getExecuteOutputs().at(0).shape, ElementsAre(8));
}

TEST(Importer, KeepsASharedWeightShared) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      a = Gemm<transB = 1>(x, w)
      y = Gemm<transB = 1>(a, w)
    })"),
                                            {});
  EXPECT_EQ(executable->getPopefModel()->tensors.size(), 1);
}

TEST(Importer, ForAChipAsksForAnInputThatDecidesAShape) {
  const std::string model =
      onnxModel("g (float[4] x, int64[2] s) => (float[?,?] y) { t = Abs(s)\n y = Reshape(x, t) }");
  EXPECT_THAT(refusalOf(model, {.ipuVersion = "ipu21"}), HasSubstr("--bind (boundInputs) for 's'"));
  const Array shape = integers({2}, {2, -2});
  CompilerOptions options{.boundInputs = {{"s", {shape.type().info(), std::string(shape.evaluate().text())}}}};
  EXPECT_TRUE(isClose(compileAndRun(model, {floats({4}, {1, 2, 3, 4})}, options)[0], floats({2, 2}, {1, 2, 3, 4})));
  options.boundInputs["s"].info.setDataType(DataType::S32);
  EXPECT_THAT(refusalOf(model, options), HasSubstr("it is int64[2], but is bound to int32[2]"));
}

TEST(Importer, ListsAllUnsupportedOperatorsThatTheOutputsNeed) {
  const std::string model = onnxModel(R"(
    g (float[2] x) => (float[2] y) { r = Relu(x)
      a = Mystery(r)
      b = local.Wrapper(a)
      q = ImageDecoder(b)
      y = com.example.Custom(q) }
    <domain: "local", opset_import: ["" : 18]> Wrapper (i) => (o) { o = Riddle(i) })");
  EXPECT_EQ(refusalOf(model),
            "unsupported operators: ImageDecoder (node 'q'), Mystery (node 'a'), Riddle (node 'o'), "
            "com.example::Custom (node 'y')");
  EXPECT_TRUE(isClose(compileAndRun(model, {floats({2}, {-1, 1})}, {}, {"r"})[0], floats({2}, {0, 1})));
}

TEST(Importer, RefusesMalformedGraphs) {
  const auto refusal = [](const std::string& nodes, int opset = 18) {
    return refusalOf(onnxModel("g (float[2] x, float[3] z) => (float[2] y) {" + nodes, opset));
  };
  EXPECT_THAT(refusal("y = Add(x, z) }"), HasSubstr("node 'y' (Add): cannot broadcast [2] with [3]"));
  EXPECT_THAT(refusal("y = Add(x, ghost) }"), HasSubstr("'ghost' is used but never defined"));
  EXPECT_THAT(refusal("a = Relu(y)\n y = Relu(a) }"), HasSubstr("cycle"));
  EXPECT_THAT(refusal("y = Relu(x)\n y = Abs(x) }"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(refusal("y = Relu<slope = 1.0>(x) }"), HasSubstr("slope"));
  EXPECT_THAT(refusal("y = com.microsoft.Gelu<axis = 0>(x) }"), HasSubstr("attribute 'axis' is not supported"));
  EXPECT_THAT(refusal("y = Cast<to = 14>(x) }"), HasSubstr("element type 14 is not supported"));
  EXPECT_THAT(refusal("y = Relu(x) }", 999), HasSubstr("opset 999 is not supported"));
  EXPECT_THAT(refusal("i = Constant<value_int = 2>()\n y = Gather(x, i) }"), HasSubstr("index 2 is out of range"));
  EXPECT_THAT(
      refusal(R"(y = local.F(x) } <domain: "local", opset_import: ["local" : 1]> F (i) => (o) { o = local.F(i) })"),
      HasSubstr("nested past the limit"));
}

TEST(Importer, SortsNodes) {
  const std::string model = onnxModel("g (float[1] x) => (float[1] y) { y = Neg(a)\n a = Relu(x) }");
  EXPECT_TRUE(isClose(compileAndRun(model, {floats({1}, {3})})[0], floats({1}, {-3})));
}

TEST(Operators, DoNotOverflowWhereTheirFormulasWould) {
  const std::string model =
      onnxModel("g (float[2] x) => (float[2] a, float b) { a = Softplus(x)\n b = ReduceLogSumExp(x) }");
  const std::vector<Array> outputs = compileAndRun(model, {floats({2}, {1000, -INFINITY})});
  EXPECT_TRUE(isClose(outputs[0], floats({2}, {1000, 0})));
  EXPECT_TRUE(isClose(outputs[1], floats({1}, {1000})));
}

TEST(Operators, KeepTheirTailsShapesAndRanges) {
  const std::string model = onnxModel(R"(g (float x, int32[2] n) => (float a, float b, int32[1] c, int32[1] d) {
    a = Softplus(x)
    b = Celu(x)
    c = ReduceMean(n)
    d = ReduceL2(n) })");
  const std::vector<Array> outputs =
      compileAndRun(model, {floats({}, {-20}), Array::of({DataType::S32, {2}}, {12e8, 16e8})});
  EXPECT_TRUE(isClose(outputs[0], floats({}, {std::exp(-20)}), 1e-5, 0));
  EXPECT_TRUE(isClose(outputs[1], floats({}, {-1})));
  EXPECT_TRUE(isClose(outputs[2], Array::of({DataType::S32, {1}}, {14e8})));
  EXPECT_TRUE(isClose(outputs[3], Array::of({DataType::S32, {1}}, {2e9})));
}

TEST(Operators, CheckEachIndexAgainstItsOwnAxis) {
  const Array data = floats({2, 2}, {1, 2, 3, 4});
  for (const std::string call : {"Gather<axis = 1>", "GatherElements<axis = 1>", "GatherND"}) {
    const std::string model = onnxModel("g (float[2,2] x, int64[1,2] i) => (float[?] y) { y = " + call + "(x, i) }");
    EXPECT_ERROR(compileAndRun(model, {data, integers({1, 2}, {0, 2})}),
                 "node 'y': index 2 is out of range for an axis of size 2");
    EXPECT_ERROR(compileAndRun(model, {data, integers({1, 2}, {0, -3})}), "index -3 is out of range");
  }
}

}  // namespace
}  // namespace poprt::test
