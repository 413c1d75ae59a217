#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/cli/formats/npy.hpp"
#include "poprt/runtime/host_tensor.hpp"
#include "poprt/runtime/runner_factory.hpp"

namespace poprt::cli {

/// The request that the files of --input make.
class Request {
 public:
  /// Checks the files' element types and shapes, which memory views do not carry. Of fused models, it is for the one
  /// that they name, or else the first.
  Request(const std::map<std::string, std::string>& files, const runtime::BaseRunner& runner);

  /// Gives zeros to each input that has no file, but ones to a pack's mask. With `noise`, floats are from 0 to 1. An
  /// open axis gets its size from `shapes`, or from another input's axis of its name, or else 1 if it is the first.
  void fillMissingInputs(bool noise, const std::map<std::string, std::vector<int64_t>>& shapes);

  /// Runs it. The outputs stay in `outputs`, whose memory the next run uses again.
  void send(runtime::BaseRunner& runner, runtime::OutputTensors& outputs) const;

  /// In the model's order.
  const std::vector<runtime::OutputDesc>& outputDescs() const { return outputDescs_; }

 private:
  std::vector<int64_t> shapeForMissing(const runtime::InputDesc& input) const;

  std::vector<runtime::InputDesc> inputDescs_;
  std::vector<runtime::OutputDesc> outputDescs_;
  bool isOpen_ = false;
  runtime::InputTensors tensors_;
  std::map<std::string, formats::Array> arrays_;
  std::string maskName_;
  std::vector<runtime::TensorMemory> memory_;
};

/// The runner that an archive calls for, with no waiting for company.
inline std::unique_ptr<runtime::BaseRunner> runnerFor(const auto& archive) {
  return runtime::makeRunner(archive, {.timeoutNS = std::chrono::nanoseconds(1)});
}

}  // namespace poprt::cli
