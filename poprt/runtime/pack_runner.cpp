#include "poprt/runtime/pack_runner.hpp"

#include "poprt/runtime/detail/isolation.hpp"
#include "poprt/runtime/detail/server.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {
namespace {

using detail::Server;

const detail::PackLayout& layoutOf(const Server& server) {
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

}  // namespace

PackRunner::PackRunner(const std::string& popefPath, const PackRunnerConfig& config)
    : PackRunner(std::make_shared<Executable>(popefPath), config) {}

PackRunner::PackRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config) {
  if (config.runnerType != RunnerType::PackRunner) fail("the runnerType of a PackRunnerConfig must be PackRunner");
  if (config.timeoutInMicroSeconds < 0) fail("timeoutInMicroSeconds cannot be negative");
  const auto model = detail::snapshotOf(executable);
  auto batcher = std::make_unique<detail::PackBatcher>(model->metadata, config);
  const detail::PackBatcher& packer = *batcher;
  server_ = std::make_shared<Server>(
      model, std::move(batcher),
      Server::Settings{
          .replicas = {config.replicaIdToDevice, config.deviceWaitConfig, config.checkPackageHash, config.autoReset},
          .batchesPerReplica = config.enablePrefetchDatastreams ? 2 : 1,
          .afterFirstArrival = std::chrono::microseconds(config.timeoutInMicroSeconds)});
  if (config.checkIsolation && !packer.layout().automatic) checkIsolation(model, packer);
}

BaseRunner& PackRunner::operator=(BaseRunner&& other) {
  auto* runner = dynamic_cast<PackRunner*>(&other);
  if (runner == nullptr) fail("only a PackRunner can be assigned to a PackRunner");
  server_ = std::move(runner->server_);
  return *this;
}

PackRunner::~PackRunner() = default;

void PackRunner::execute(InputMemoryView& inputData, OutputMemoryView& outputData) {
  server().execute(inputData, outputData);
}

void PackRunner::execute(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  server().execute(inputData, outputData);
}

OutputFutureMemoryView PackRunner::executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) {
  return server().executeAsync(inputData, outputData);
}

OutputFutureMemoryView PackRunner::executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  return server().executeAsync(inputData, outputData);
}

std::vector<InputDesc> PackRunner::getExecuteInputs() const { return server().signature().all().inputs; }

std::vector<OutputDesc> PackRunner::getExecuteOutputs() const { return server().signature().all().outputs; }

std::vector<InputDesc> PackRunner::getRequestInputs(int64_t length) const {
  return describeRequest(layoutOf(server()), layoutOf(server()).inputs, length);
}

std::vector<OutputDesc> PackRunner::getRequestOutputs(int64_t length) const {
  return describeRequest(layoutOf(server()), layoutOf(server()).outputs, length);
}

int64_t PackRunner::getMaxLength() const { return layoutOf(server()).maxLength; }

PackRunnerConfig PackRunner::getConfig() const { return layoutOf(server()).config; }

RunnerStatistics PackRunner::getStatistics() const { return server().statistics(); }

ReplicaIdToDevice PackRunner::getDevices() const { return server().replicas().devices(); }

void PackRunner::resetDevices() { server().replicas().reset(); }

Server& PackRunner::server() const {
  if (!server_) fail("this PackRunner has been moved from");
  return *server_;
}

}  // namespace poprt::runtime
