#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/cli/npy.hpp"
#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::cli {

/// The request that the files of --input make.
class Request {
 public:
  /// Checks the files' element types and shapes, which memory views do not carry. Of fused models, it is for the one
  /// that they name, or else the first.
  Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner);

  /// Gives zeros to each input that has no file.
  void fillMissingInputs();

  /// New memory for each output, which lives as long as the request.
  runtime::OutputMemoryView allocateOutputs();

  runtime::InputMemoryView inputs;
  std::vector<runtime::OutputDesc> outputDescs;

 private:
  std::vector<runtime::InputDesc> inputDescs_;
  std::vector<Array> arrays_;
  std::vector<runtime::TensorMemory> memory_;
};

}  // namespace poprt::cli
