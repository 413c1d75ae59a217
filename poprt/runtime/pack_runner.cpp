#include "poprt/runtime/pack_runner.hpp"

#include "poprt/runtime/detail/isolation.hpp"
#include "poprt/runtime/detail/server.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {
namespace {

using detail::Server;

const detail::PackLayout& layoutOf(const detail::Dispatcher& dispatcher) {
  const auto& server = static_cast<const Server&>(dispatcher);
  return static_cast<const detail::PackBatcher&>(server.batcher()).layout();
}

std::vector<DataDesc> describeRequest(const detail::PackLayout& layout,
                                      const std::vector<detail::PackedTensor>& tensors, int64_t length) {
  if (length < 1 || length > layout.maxLength) fail("a request has 1 to {} tokens, not {}", layout.maxLength, length);
  std::vector<DataDesc> descs;
  for (const detail::PackedTensor& tensor : tensors) {
    if (tensor.comesFromRequests()) descs.push_back(tensor.ofRequest(length));
  }
  return descs;
}

std::shared_ptr<Server> serverForPacks(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config) {
  if (config.runnerType != RunnerType::PackRunner) fail("the runnerType of a PackRunnerConfig must be PackRunner");
  if (config.timeoutInMicroSeconds < 0) fail("timeoutInMicroSeconds cannot be negative");
  const auto model = detail::snapshotOf(executable);
  auto batcher = std::make_unique<detail::PackBatcher>(model->metadata, config);
  const detail::PackBatcher& packer = *batcher;
  auto server = std::make_shared<Server>(
      model, std::move(batcher),
      Server::Settings{.replicas = detail::Replicas::Settings::of(config),
                       .batchesPerReplica = config.enablePrefetchDatastreams ? 2 : 1,
                       .afterFirstArrival = std::chrono::microseconds(config.timeoutInMicroSeconds)});
  if (config.checkIsolation && !packer.layout().automatic) checkIsolation(model, packer);
  return server;
}

}  // namespace

PackRunner::PackRunner(const std::string& popefPath, const PackRunnerConfig& config)
    : PackRunner(std::make_shared<Executable>(popefPath), config) {}

PackRunner::PackRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config)
    : DeviceRunner("PackRunner", serverForPacks(executable, config)) {}

std::vector<InputDesc> PackRunner::getRequestInputs(int64_t length) const {
  return describeRequest(layoutOf(dispatcher()), layoutOf(dispatcher()).inputs, length);
}

std::vector<OutputDesc> PackRunner::getRequestOutputs(int64_t length) const {
  return describeRequest(layoutOf(dispatcher()), layoutOf(dispatcher()).outputs, length);
}

int64_t PackRunner::getMaxLength() const { return layoutOf(dispatcher()).maxLength; }

PackRunnerConfig PackRunner::getConfig() const { return layoutOf(dispatcher()).config; }

}  // namespace poprt::runtime
