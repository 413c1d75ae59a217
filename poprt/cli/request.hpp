#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/cli/npy.hpp"
#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::cli {

/// Reads the files of --input, and checks their element types and shapes, which memory views do not carry.
std::map<std::string, Array> readInputs(const std::map<std::string, std::string>& files,
                                        const runtime::BaseRunner& runner);

runtime::InputMemoryView viewsOf(const std::map<std::string, Array>& inputs);

/// Memory for all of a runner's outputs.
class Outputs {
 public:
  explicit Outputs(const runtime::BaseRunner& runner);

  runtime::OutputMemoryView views;

 private:
  std::vector<runtime::TensorMemory> memory_;
};

}  // namespace poprt::cli
