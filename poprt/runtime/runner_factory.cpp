#include "poprt/runtime/runner_factory.hpp"

#include <algorithm>
#include <climits>

#include "poprt/runtime/detail/server.hpp"
#include "poprt/runtime/model_fusion_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {

namespace {

PackRunnerConfig forPacks(const RuntimeConfig& config) {
  const RuntimeConfig defaults;
  for (const auto& [name, isSet] :
       {std::pair("batchingDim", config.batchingDim != defaults.batchingDim),
        {"validateIOParams", !config.validateIOParams},
        {"ringBufferSizeMultiplier", config.ringBufferSizeMultiplier != defaults.ringBufferSizeMultiplier},
        {"numReplicas", config.numReplicas != defaults.numReplicas},
        {"reserveReplicaForPriority", config.reserveReplicaForPriority},
        {"flushOnWaitingOutputs", config.flushOnWaitingOutputs},
        {"isBatchSizeTimeoutEnabled", config.isBatchSizeTimeoutEnabled},
        {"batchSizeTimeoutNS", config.batchSizeTimeoutNS != defaults.batchSizeTimeoutNS},
        {"dataParallelTimeoutNS", config.dataParallelTimeoutNS != defaults.dataParallelTimeoutNS},
        {"flushByName", !config.flushByName.first.empty()}}) {
    if (isSet) fail("RuntimeConfig::{} does not apply to a PackRunner", name);
  }
  const int64_t timeout = config.timeoutNS.count() == 0 ? INT_MAX : config.timeoutNS / std::chrono::microseconds(1);
  PackRunnerConfig packs(config.threadSafe ? static_cast<int>(std::clamp<int64_t>(timeout, -1, INT_MAX)) : 0);
  packs.deviceWaitConfig = config.deviceWaitConfig;
  packs.replicaIdToDevice = config.replicaIdToDevice;
  packs.checkPackageHash = config.checkPackageHash;
  packs.autoReset = config.autoReset;
  packs.numThreads = config.numThreads;
  return packs;
}

}  // namespace

std::unique_ptr<BaseRunner> makeRunner(const std::string& popefPath, const PackRunnerConfig& config) {
  return std::make_unique<PackRunner>(popefPath, config);
}

std::unique_ptr<BaseRunner> makeRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config) {
  return std::make_unique<PackRunner>(executable, config);
}

std::unique_ptr<BaseRunner> makeRunner(const std::string& popefPath, const RuntimeConfig& config) {
  return makeRunner(std::make_shared<Executable>(popefPath), config);
}

std::unique_ptr<BaseRunner> makeRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  const popef::Metadata metadata = detail::snapshotOf(executable)->metadata;
  if (config.runnerType == RunnerType::PackRunner ||
      (config.runnerType == RunnerType::ModelRunner && metadata.pack())) {
    return makeRunner(executable, forPacks(config));
  }
  if (config.runnerType == RunnerType::ModelFusionRunner || detail::Signature(metadata, true).isFused()) {
    return std::make_unique<ModelFusionRunner>(executable, config);
  }
  return std::make_unique<ModelRunner>(executable, config);
}

}  // namespace poprt::runtime
