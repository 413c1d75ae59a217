// Files that another program writes into while we use them.
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

class ChangingFiles : public testing::Test {
 protected:
  /// Adds this number to each of 8,192 elements, from weights that are too large to be read at once.
  static std::string modelThatAdds(float number) { return modelWithRawWeights(std::vector(kCount, number)); }

  static std::string archiveThatAdds(float number) {
    std::ostringstream archive;
    Compiler::compileAndExport(modelThatAdds(number), {}, archive, {.ipuVersion = "cpu"});
    return archive.str();
  }

  static float addedBy(ModelRunner& runner) {
    return execute(runner, {floats({kCount}, std::vector<double>(kCount))})[0].values<float>().back();
  }

  static constexpr int64_t kCount = 8192;
  const Folder folder;
};

TEST_F(ChangingFiles, AServedArchiveMayBeOverwrittenOrCutShort) {
  const std::string path = folder.write("m.popef", archiveThatAdds(1));
  const auto written = std::filesystem::last_write_time(path);
  ModelRunner runner(path);
  folder.write("m.popef", archiveThatAdds(2));
  std::filesystem::last_write_time(path, written);
  EXPECT_EQ(addedBy(runner), 1);
  ModelRunner later(path);
  folder.write("m.popef", "");
  EXPECT_EQ(addedBy(runner), 1);
  EXPECT_EQ(addedBy(later), 2);
}

TEST_F(ChangingFiles, WeightsAreSharedInAProcessAndMappedOnRequest) {
  const std::string path = folder.write("m.popef", archiveThatAdds(1));
  const auto isMapped = [&] {
    return readFile("/proc/self/maps").find(std::filesystem::canonical(path)) != std::string::npos;
  };
  Executable first(path);
  EXPECT_EQ(Executable(path).getPopefModel()->tensors[0].data(), first.getPopefModel()->tensors[0].data());
  EXPECT_FALSE(isMapped());
  ::setenv("POPRT_SHARE_WEIGHTS", "1", 1);
  const Executable mapped(path);
  ::unsetenv("POPRT_SHARE_WEIGHTS");
  EXPECT_TRUE(isMapped());
}

TEST_F(ChangingFiles, AModelThatIsSavedAgainFailsItsCompilation) {
  for (const std::string& replacement : {modelThatAdds(2), std::string()}) {
    const std::string path = folder.write("m.onnx", modelThatAdds(1));
    std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - 1s);
    CompilerOptions options;
    options.compilationProgressLogger = [&](int done, int) {
      if (done > 10) folder.write("m.onnx", replacement);
    };
    EXPECT_ERROR(Compiler::compileAndExport(path, {}, folder / "m.popef", options), "changed while it was being read");
    EXPECT_THAT(folder.names(), ElementsAre("m.onnx"));
  }
}

}  // namespace
}  // namespace poprt::test
