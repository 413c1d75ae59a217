// The handwritten digits that the examples classify.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

struct Sample {
  int label = 0;
  std::array<float, 64> image{};
  std::array<float, 10> probabilities{};

  void print() const {
    const auto* best = std::max_element(probabilities.begin(), probabilities.end());
    std::printf("label %d: predicted %td (%.1f%%)\n", label, best - probabilities.begin(), 100.0 * *best);
  }
};

/// Each line of samples.txt is a label and 8x8 pixels.
inline std::vector<Sample> readSamples(const std::string& folder) {
  std::ifstream file(folder + "/samples.txt");
  std::vector<Sample> samples;
  for (Sample sample; file >> sample.label; samples.push_back(sample)) {
    for (float& pixel : sample.image) file >> pixel;
  }
  return samples;
}

/// Calls `example` with the folder of the model and the samples, and reports its errors.
inline int runExample(int argc, char** argv, void (*example)(const std::string& folder)) {
  try {
    example(argc > 1 ? argv[1] : "examples/digits");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
