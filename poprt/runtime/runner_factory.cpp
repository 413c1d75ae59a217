#include "poprt/runtime/runner_factory.hpp"

#include "poprt/runtime/detail/server.hpp"
#include "poprt/runtime/model_fusion_runner.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {

std::unique_ptr<BaseRunner> makeRunner(const std::string& popefPath, const RuntimeConfig& config) {
  return makeRunner(std::make_shared<Executable>(popefPath), config);
}

std::unique_ptr<BaseRunner> makeRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  if (config.runnerType == RunnerType::PackRunner) fail("PackRunner is not supported yet");
  if (config.runnerType == RunnerType::ModelFusionRunner ||
      detail::Signature(detail::snapshotOf(executable)->metadata, true).isFused()) {
    return std::make_unique<ModelFusionRunner>(executable, config);
  }
  return std::make_unique<ModelRunner>(executable, config);
}

}  // namespace poprt::runtime
