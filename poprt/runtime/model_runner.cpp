#include "poprt/runtime/model_runner.hpp"

#include "poprt/logging.hpp"
#include "poprt/runtime/detail/row_batcher.hpp"
#include "poprt/runtime/detail/server.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {
namespace {

using detail::Server;

Server::Settings settingsOf(const RuntimeConfig& config) {
  if (config.ringBufferSizeMultiplier < 1) {
    fail("ringBufferSizeMultiplier must be at least 1, not {}", config.ringBufferSizeMultiplier);
  }
  if (std::min({config.timeoutNS, config.batchSizeTimeoutNS, config.dataParallelTimeoutNS}).count() < 0) {
    fail("timeoutNS, batchSizeTimeoutNS and dataParallelTimeoutNS cannot be negative");
  }
  Server::Settings settings{
      .replicas = {config.replicaIdToDevice, config.deviceWaitConfig, config.checkPackageHash, config.autoReset},
      .batchesPerReplica = config.ringBufferSizeMultiplier,
      .loneCaller = !config.threadSafe};
  if (config.flushOnWaitingOutputs) settings.tracepoints = config.requestTracepointsBufferSize;
  if (config.isBatchSizeTimeoutEnabled) {
    settings.afterFirstArrival = config.batchSizeTimeoutNS;
    settings.afterLatestArrival = config.dataParallelTimeoutNS;
    return settings;
  }
  if (std::min(config.batchSizeTimeoutNS, config.dataParallelTimeoutNS) != Server::kNever) {
    logging::warn("batchSizeTimeoutNS and dataParallelTimeoutNS have no effect without isBatchSizeTimeoutEnabled");
  }
  if (config.timeoutNS.count() != 0) settings.afterFirstArrival = config.timeoutNS;
  return settings;
}

std::shared_ptr<Server> serverForRows(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  const auto model = detail::snapshotOf(executable);
  auto batcher = std::make_unique<detail::RowBatcher>(model->metadata, config);
  if (config.runnerType == RunnerType::PackRunner) fail("runnerType is PackRunner, but this is a ModelRunner");
  if (config.runnerType == RunnerType::ModelFusionRunner && !batcher->signature().isFused()) {
    fail("a ModelFusionRunner needs an archive of fused models, but model '{}' is not one", model->name());
  }
  batcher->shareWhereProven(model);
  return std::make_shared<Server>(model, std::move(batcher), settingsOf(config));
}

}  // namespace

ModelRunner::ModelRunner(const std::string& popefPath, const RuntimeConfig& config)
    : ModelRunner(std::make_shared<Executable>(popefPath), config) {}

ModelRunner::ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config)
    : DeviceRunner("ModelRunner", serverForRows(executable, config)) {}

std::vector<RequestTracepoint> ModelRunner::getRequestTracepoints() const {
  return static_cast<Server&>(dispatcher()).tracepoints();
}

}  // namespace poprt::runtime
