// An archive of each format version, which every later release must still open and run. They are never rewritten.
#include "poprt/cli/formats/npy.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

Array load(const std::string& path) {
  const cli::formats::Array array = cli::formats::readNpy(path);
  return {TensorType::from(array.info), array.data};
}

TEST(ReleasedArchives, StillRun) {
  int found = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/archives")) {
    if (entry.path().extension() != ".popef") continue;
    SCOPED_TRACE(entry.path());
    const auto executable = std::make_shared<Executable>(entry.path().string());
    EXPECT_EQ(executable->getOpaqueBlobs().at("note"), "kept");
    for (const std::vector<Array>& outputs : runOnBothSimulators(executable, {load("tests/archives/input.npy")})) {
      EXPECT_TRUE(isClose(outputs.at(0), load("tests/archives/output.npy"), 1e-4, 1e-5));
    }
    ++found;
  }
  EXPECT_GT(found, 0);
}

}  // namespace
}  // namespace poprt::test
