#pragma once

#include <cstddef>

#include "poprt/runtime/model_runner.hpp"

namespace poprt::runtime {

/// Serves an archive of fused models on one device. The tensors of model i are named `graph<i>/<name>`, and a request
/// names those of one model alone. It may also carry PopRT's input `index`, a uint8 or uint32, which must agree.
class ModelFusionRunner : public ModelRunner {
 public:
  ModelFusionRunner(const std::string& popefPath, const RuntimeConfig& config = RuntimeConfig());
  ModelFusionRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config = RuntimeConfig());

  using ModelRunner::operator=;

  std::size_t getNumModels() const;

  /// Without an argument, they give the tensors of all models.
  using ModelRunner::getExecuteInputs;
  using ModelRunner::getExecuteOutputs;
  std::vector<InputDesc> getExecuteInputs(std::size_t model) const;
  std::vector<OutputDesc> getExecuteOutputs(std::size_t model) const;
};

}  // namespace poprt::runtime
