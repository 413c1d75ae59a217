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

}  // namespace

ModelRunner::ModelRunner(const std::string& popefPath, const RuntimeConfig& config)
    : ModelRunner(std::make_shared<Executable>(popefPath), config) {}

ModelRunner::ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  const auto model = detail::snapshotOf(executable);
  auto batcher = std::make_unique<detail::RowBatcher>(model->metadata, config);
  if (config.runnerType == RunnerType::PackRunner) fail("runnerType is PackRunner, but this is a ModelRunner");
  if (config.runnerType == RunnerType::ModelFusionRunner && !batcher->signature().isFused()) {
    fail("a ModelFusionRunner needs an archive of fused models, but model '{}' is not one", model->name());
  }
  server_ = std::make_shared<Server>(model, std::move(batcher), settingsOf(config));
}

BaseRunner& ModelRunner::operator=(BaseRunner&& other) {
  auto* runner = dynamic_cast<ModelRunner*>(&other);
  if (runner == nullptr) fail("only a ModelRunner can be assigned to a ModelRunner");
  server_ = std::move(runner->server_);
  return *this;
}

ModelRunner::~ModelRunner() = default;

void ModelRunner::execute(InputMemoryView& inputData, OutputMemoryView& outputData) {
  server().execute(inputData, outputData);
}

void ModelRunner::execute(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  server().execute(inputData, outputData);
}

OutputFutureMemoryView ModelRunner::executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) {
  return server().executeAsync(inputData, outputData);
}

OutputFutureMemoryView ModelRunner::executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  return server().executeAsync(inputData, outputData);
}

std::vector<InputDesc> ModelRunner::getExecuteInputs() const { return server().signature().all().inputs; }

std::vector<OutputDesc> ModelRunner::getExecuteOutputs() const { return server().signature().all().outputs; }

RunnerStatistics ModelRunner::getStatistics() const { return server().statistics(); }

std::vector<RequestTracepoint> ModelRunner::getRequestTracepoints() const { return server().tracepoints(); }

ReplicaIdToDevice ModelRunner::getDevices() const { return server().replicas().devices(); }

void ModelRunner::resetDevices() { server().replicas().reset(); }

Server& ModelRunner::server() const {
  if (!server_) fail("this ModelRunner has been moved from");
  return *server_;
}

}  // namespace poprt::runtime
