#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/cli/formats/npy.hpp"
#include "poprt/runtime/runner_factory.hpp"

namespace poprt::cli {

/// The request that the files of --input make.
class Request {
 public:
  /// Checks the files' element types and shapes, which memory views do not carry. Of fused models, it is for the one
  /// that they name, or else the first.
  Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner);

  /// Gives zeros to each input that has no file, but ones to a pack's mask. With `noise`, floats are from 0 to 1.
  void fillMissingInputs(bool noise);

  /// New memory for each output, which lives as long as the request.
  runtime::OutputMemoryView allocateOutputs();

  runtime::InputMemoryView inputs;
  std::vector<runtime::OutputDesc> outputDescs;

 private:
  std::vector<runtime::InputDesc> inputDescs_;
  std::map<std::string, formats::Array> arrays_;
  std::string maskName_;
  std::vector<runtime::TensorMemory> memory_;
};

/// The runner that an archive calls for, with no waiting for company.
inline std::unique_ptr<runtime::BaseRunner> runnerFor(const auto& archive) {
  return runtime::makeRunner(archive, {.timeoutNS = std::chrono::nanoseconds(1)});
}

}  // namespace poprt::cli
