// Compiles a digit classifier to an archive, loads the archive, and classifies a few handwritten digits.
#include <unistd.h>

#include <filesystem>

#include "digits/samples.hpp"
#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

void classifyDigits(const std::string& folder) {
  const std::string archive =
      std::filesystem::temp_directory_path() / ("digits-" + std::to_string(getpid()) + ".popef");
  poprt::compiler::Compiler::compileAndExport(folder + "/model.onnx", {}, archive);

  poprt::runtime::ModelRunner runner(archive);
  std::filesystem::remove(archive);  // The runner has its own copy.

  for (Sample& sample : readSamples(folder)) {
    const poprt::runtime::HostTensorView image({popef::DataType::F32, {1, 1, 8, 8}},
                                               {sample.image.data(), sizeof(sample.image)});
    runner.run({{"image", image}}, {{"probabilities", {sample.probabilities.data(), sizeof(sample.probabilities)}}});
    sample.print();
  }
}

}  // namespace

int main(int argc, char** argv) { return runExample(argc, argv, classifyDigits); }
