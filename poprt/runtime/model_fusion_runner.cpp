#include "poprt/runtime/model_fusion_runner.hpp"

#include "poprt/runtime/detail/dispatcher.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {
namespace {

RuntimeConfig forFusion(RuntimeConfig config) {
  if (config.runnerType == RunnerType::ModelRunner) config.runnerType = RunnerType::ModelFusionRunner;
  return config;
}

const detail::Signature::Model& modelAt(const detail::Signature& signature, std::size_t model) {
  if (model >= signature.models().size())
    fail("there is no model {}; the archive has {}", model, signature.models().size());
  return signature.models()[model];
}

}  // namespace

ModelFusionRunner::ModelFusionRunner(const std::string& popefPath, const RuntimeConfig& config)
    : ModelRunner(popefPath, forFusion(config)) {}

ModelFusionRunner::ModelFusionRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config)
    : ModelRunner(executable, forFusion(config)) {}

std::size_t ModelFusionRunner::getNumModels() const { return dispatcher().signature().models().size(); }

std::vector<InputDesc> ModelFusionRunner::getExecuteInputs(std::size_t model) const {
  return modelAt(dispatcher().signature(), model).inputs;
}

std::vector<OutputDesc> ModelFusionRunner::getExecuteOutputs(std::size_t model) const {
  return modelAt(dispatcher().signature(), model).outputs;
}

}  // namespace poprt::runtime
