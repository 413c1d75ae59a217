#include <future>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

class EngineCache : public testing::Test {
 protected:
  void setWeights(float value) const {
    const Array weights = floats({4}, {value, value, value, value});
    folder.write("w.bin", std::string(weights.evaluate().text()));
  }

  /// Whether the compiler went through its stages.
  bool compiles(CompilerOptions changed, double expected) const {
    int reports = 0;
    changed.compilationProgressLogger = [&](int, int) { ++reports; };
    EXPECT_EQ(compileAndRun(model, {floats({4}, {0, 0, 0, 0})}, changed)[0].values<double>()[0], expected);
    return reports > 2;
  }

  void SetUp() override { setWeights(1); }

  const Folder folder;
  const Folder cache;
  const std::string model = folder.write("m.onnx", modelWithExternalData({{"location", "w.bin"}}));
  CompilerOptions options{.enableEngineCaching = true, .cachePath = cache / ""};
};

TEST_F(EngineCache, HitsUntilAnythingThatMattersChanges) {
  EXPECT_TRUE(compiles(options, 1));
  EXPECT_FALSE(compiles(options, 1));
  options.showCompilationProgressBar = false;
  EXPECT_FALSE(compiles(options, 1));

  const auto time = std::filesystem::last_write_time(folder / "w.bin");
  setWeights(2);
  std::filesystem::last_write_time(folder / "w.bin", time);
  EXPECT_TRUE(compiles(options, 2));
  options.precision = "fp16";
  EXPECT_TRUE(compiles(options, 2));
  folder.write("m.onnx", onnxModel("g (float[4] x) => (float[4] y) { y = Cos(x) }"));
  EXPECT_TRUE(compiles(options, 1));
  Compiler::compile(model, {"x"}, options);
  EXPECT_EQ(cache.names().size(), 5);
}

TEST_F(EngineCache, ExportsTheSameBytesAsWithoutIt) {
  options.opaqueBlobs = {{"note", "kept"}};
  Compiler::compileAndExport(model, {}, folder / "plain.popef", {.opaqueBlobs = options.opaqueBlobs});
  for (const std::string name : {"miss.popef", "hit.popef"}) {
    Compiler::compileAndExport(model, {}, folder / name, options);
    EXPECT_EQ(readFile(folder / name), readFile(folder / "plain.popef"));
  }
  EXPECT_ERROR(Compiler::compileAndExport(model, {}, folder / "w.bin", options), "would replace a file of the model");
  options.serializeIr = true;
  options.serializedIrDest = folder / "m.ir";
  Compiler::compile(model, {}, options);
  EXPECT_THAT(readFile(folder / "m.ir"), HasSubstr("add("));
}

TEST_F(EngineCache, RebuildsADamagedEntry) {
  compiles(options, 1);
  const std::string name = cache.names().at(0);
  const std::string whole = readFile(cache / name);
  std::string flipped = whole;
  flipped[flipped.size() - 128] ^= 1;  // In the weights.
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
    cache.write(name, damaged);
    EXPECT_TRUE(compiles(options, 1));
    EXPECT_EQ(readFile(cache / name), whole);
  }
}

TEST_F(EngineCache, AFullOneDoesNotFailTheCompilation) {
  std::ostringstream plain;
  Compiler::compileAndExport(model, {}, plain);
  std::ostringstream archive;
  {
    const FileSizeLimit limit(100);
    Compiler::compileAndExport(model, {}, archive, options);
  }
  EXPECT_EQ(archive.str(), plain.str());
  EXPECT_THAT(cache.names(), ElementsAre());
}

TEST_F(EngineCache, RacersAllGetTheModelAndLeaveOneEntry) {
  std::vector<std::future<bool>> racers(6);
  for (auto& racer : racers) racer = std::async(std::launch::async, [&] { return compiles(options, 1); });
  for (auto& racer : racers) racer.get();
  EXPECT_EQ(cache.names().size(), 1);
  EXPECT_FALSE(compiles(options, 1));
}

TEST_F(EngineCache, KeepsNothingOfAModelThatChangesMeanwhile) {
  options.compilationProgressLogger = [&](int progress, int maximum) {
    if (progress == maximum) setWeights(3);
  };
  Compiler::compile(model, {}, options);
  EXPECT_THAT(cache.names(), ElementsAre());
}

}  // namespace
}  // namespace poprt::test
