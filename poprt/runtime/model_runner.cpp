#include "poprt/runtime/model_runner.hpp"

#include "poprt/logging.hpp"
#include "poprt/runtime/detail/open_batcher.hpp"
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
  if (config.maxBatchRows < 0) fail("maxBatchRows cannot be negative");
  if (std::min({config.timeoutNS, config.batchSizeTimeoutNS, config.dataParallelTimeoutNS}).count() < 0) {
    fail("timeoutNS, batchSizeTimeoutNS and dataParallelTimeoutNS cannot be negative");
  }
  Server::Settings settings{.replicas = detail::Replicas::Settings::of(config),
                            .batchesPerReplica = config.ringBufferSizeMultiplier,
                            .loneCaller = !config.threadSafe,
                            .maxRequestBytes = config.maxRequestBytes};
  settings.reservesReplica = config.reserveReplicaForPriority;
  settings.replicas.count = config.numReplicas;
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

std::shared_ptr<Server> serverFor(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  const auto model = detail::snapshotOf(executable);
  const detail::Signature signature(model->metadata, config.validateIOParams);
  if (config.runnerType == RunnerType::PackRunner) fail("runnerType is PackRunner, but this is a ModelRunner");
  if (config.runnerType == RunnerType::ModelFusionRunner && !signature.isFused()) {
    fail("a ModelFusionRunner needs an archive of fused models, but model '{}' is not one", model->name());
  }
  Server::Settings settings = settingsOf(config);
  if (signature.isOpen()) {
    // With no padding to save, an idle device gains nothing by waiting. Requests meet while it is busy.
    settings.afterFirstArrival = {};
    return std::make_shared<Server>(model, std::make_unique<detail::OpenBatcher>(model, config), settings);
  }
  auto batcher = std::make_unique<detail::RowBatcher>(model->metadata, config);
  batcher->studyProgram(model);
  return std::make_shared<Server>(model, std::move(batcher), settings);
}

}  // namespace

ModelRunner::ModelRunner(const std::string& popefPath, const RuntimeConfig& config)
    : ModelRunner(std::make_shared<Executable>(popefPath), config) {}

ModelRunner::ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config)
    : DeviceRunner("ModelRunner", serverFor(executable, config)) {}

OutputTensors ModelRunner::run(const InputTensors& inputs, const OutputMemoryView& buffers, const RunOptions& options) {
  return static_cast<Server&>(dispatcher()).run(inputs, buffers, options);
}

std::future<OutputTensors> ModelRunner::runAsync(const InputTensors& inputs, const OutputMemoryView& buffers,
                                                 const RunOptions& options) {
  return static_cast<Server&>(dispatcher()).runAsync(inputs, buffers, options);
}

void ModelRunner::submit(const InputTensors& inputs, CompletionHandler done, const RunOptions& options) {
  auto& server = static_cast<Server&>(dispatcher());
  auto [request, outputs] =
      acceptShaped(static_cast<const detail::ShapedBatcher&>(server.batcher()), inputs, {}, options);
  server.submit(std::move(request), std::move(outputs), std::move(done));
}

HostValues ModelRunner::runValues(const HostValues& inputs, const RunOptions& options) {
  const OutputTensors parts = splitIntoParts(getDescription().inputs, inputs);
  const OutputTensors results = run({parts.begin(), parts.end()}, {}, options);
  HostValues outputs;
  for (const popef::ValueInfo& output : getDescription().outputs) outputs[output.name] = joinParts(output, results);
  return outputs;
}

const popef::ModelDescription& ModelRunner::getDescription() const { return dispatcher().signature().description(); }

Stream ModelRunner::openStream(const std::vector<StateTie>& ties, const InputTensors& initial) {
  return {sharedDispatcher(), ties, initial};
}

std::vector<RequestTracepoint> ModelRunner::getRequestTracepoints() const {
  return static_cast<Server&>(dispatcher()).tracepoints();
}

}  // namespace poprt::runtime
