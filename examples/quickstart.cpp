// Compiles a digit classifier to an archive, loads the archive, and classifies a few handwritten digits.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/model_runner.hpp"

namespace {

using Image = std::array<float, 64>;

/// Each line of samples.txt is a label and 8x8 pixels.
bool readSample(std::istream& samples, int& label, Image& image) {
  samples >> label;
  for (float& pixel : image) samples >> pixel;
  return !samples.fail();
}

void classifyDigits(const std::string& folder) {
  const std::string archive =
      std::filesystem::temp_directory_path() / ("digits-" + std::to_string(getpid()) + ".popef");
  poprt::compiler::CompilerOptions options;
  options.batchSize = 1;  // The model leaves it open, and shapes must be static.
  poprt::compiler::Compiler::compileAndExport(folder + "/model.onnx", {}, archive, options);

  poprt::runtime::ModelRunner runner(archive);
  std::filesystem::remove(archive);  // The runner has it mapped.

  Image image{};
  std::array<float, 10> probabilities{};
  const poprt::runtime::InputMemoryView inputs{{"image", {image.data(), sizeof(image)}}};
  const poprt::runtime::OutputMemoryView outputs{{"probabilities", {probabilities.data(), sizeof(probabilities)}}};

  std::ifstream samples(folder + "/samples.txt");
  for (int label = 0; readSample(samples, label, image);) {
    runner.execute(inputs, outputs);
    const auto* best = std::max_element(probabilities.begin(), probabilities.end());
    std::printf("label %d: predicted %td (%.1f%%)\n", label, best - probabilities.begin(), 100.0 * *best);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    classifyDigits(argc > 1 ? argv[1] : "examples/digits");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
