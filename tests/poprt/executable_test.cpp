#include "popef/Writer.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

using Blobs = std::map<std::string, std::string>;

class ExecutableTest : public testing::Test {
 protected:
  static void expectItRuns(Executable executable) {
    runtime::ModelRunner runner(std::make_shared<Executable>(std::move(executable)));
    EXPECT_TRUE(isClose(execute(runner, {floats({2}, {10, 20})})[0], floats({2}, {11, 22})));
  }

  void SetUp() override {
    Compiler::compileAndExport(onnxModel("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"), {},
                               path, {.opaqueBlobs = {{"a", "1"}, {"b", "2"}}});
  }

  const Folder folder;
  const std::string path = folder / "m.popef";
};

TEST_F(ExecutableTest, ComesFromAFileAStreamOrAModel) {
  const std::string bytes = readFile(path);
  expectItRuns(Executable(path));
  expectItRuns(Executable(std::make_shared<std::istringstream>(bytes)));
  expectItRuns(Executable(std::make_shared<std::istringstream>(bytes + "more"), std::ssize(bytes)));
  expectItRuns(Executable(Executable(path).getPopefModel()));
  EXPECT_ERROR(Executable(std::shared_ptr<popef::Model>()), "null pointer");
}

TEST_F(ExecutableTest, MaySpanFiles) {
  const auto model = Executable(path).getPopefModel();
  const std::vector paths = {folder / "code.popef", folder / "weights.popef"};
  {
    std::ofstream code(paths[0]);
    std::ofstream weights(paths[1]);
    popef::Writer writer(code);
    writer.write(model->metadata);
    writer.createExecutable(model->name())->stream << model->executable.getStandaloneExecutableStream()->rdbuf();
    const popef::TensorReader& tensor = model->tensors.at(0);
    popef::Writer(weights).write(tensor.info, tensor.data(), tensor.size());
  }
  expectItRuns(Executable(paths));
  EXPECT_ERROR(runtime::ModelRunner{paths[0]}, "is one of its files missing?");
  EXPECT_ERROR(runtime::ModelRunner{paths[1]}, "no executable");
}

TEST_F(ExecutableTest, SavesAppendedBlobsOverItsOwnFile) {
  const std::string binary("\0\xff", 2);
  Executable executable(path);
  executable.appendOpaqueBlobs(Blobs{{"b", "3"}, {"empty", ""}});
  executable.appendOpaqueBlobs(std::pair<std::string, std::string>("c", binary));
  executable.save(path);
  EXPECT_EQ(Executable(path).getOpaqueBlobs(), (Blobs{{"a", "1"}, {"b", "3"}, {"c", binary}, {"empty", ""}}));
  expectItRuns(Executable(path));
  expectItRuns(std::move(executable));
}

TEST_F(ExecutableTest, DamagedWeightsAreNeitherServedNorSaved) {
  std::string bytes = readFile(path);
  bytes[bytes.rfind(floats({2}, {1, 2}).evaluate().text())] ^= 1;
  folder.write("m.popef", bytes);
  EXPECT_ERROR(runtime::ModelRunner{path}, "does not match its checksum");
  EXPECT_ERROR(Executable(path).save(folder / "copy.popef"), "does not match its checksum");
  EXPECT_NO_THROW(runtime::ModelRunner(path, {.checkPackageHash = false}));
}

TEST_F(ExecutableTest, AnchorsAndTargetMustSuitTheProgram) {
  const auto executable = std::make_shared<Executable>(path);
  popef::Metadata& metadata = executable->getPopefModel()->metadata;
  metadata.anchors()[0].tensorInfo().setShape({1});
  EXPECT_ERROR(runtime::ModelRunner{executable}, "anchors do not match");
  metadata.setIpuVersion(99);
  EXPECT_ERROR(runtime::ModelRunner{executable}, "ipu99");
}

}  // namespace
}  // namespace poprt::test
