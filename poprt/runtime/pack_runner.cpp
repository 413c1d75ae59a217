#include "poprt/runtime/pack_runner.hpp"

#include "poprt/runtime/detail/isolation.hpp"
#include "poprt/runtime/detail/server.hpp"
#include "poprt/runtime/detail/shaped_request.hpp"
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
                       .batchesPerReplica = config.maxQueuedPacks > 0          ? config.maxQueuedPacks
                                            : config.enablePrefetchDatastreams ? 2
                                                                               : 1,
                       .afterFirstArrival = std::chrono::microseconds(config.timeoutInMicroSeconds)});
  if (config.checkIsolation && !packer.layout().automatic) checkIsolation(model, packer);
  return server;
}

}  // namespace

PackRunner::PackRunner(const std::string& popefPath, const PackRunnerConfig& config)
    : PackRunner(std::make_shared<Executable>(popefPath), config) {}

PackRunner::PackRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config)
    : DeviceRunner("PackRunner", serverForPacks(executable, config)) {}

void PackRunner::submit(const InputTensors& inputs, CompletionHandler done, const RunOptions& options) {
  auto& server = static_cast<Server&>(dispatcher());
  const auto& batcher = static_cast<const detail::PackBatcher&>(server.batcher());
  InputMemoryView views;
  for (const auto& [name, tensor] : inputs) {
    detail::checkMemory(name, tensor);
    views.emplace(name, tensor.memory);
  }
  batcher.signature().routeByInputs(views, {});
  const auto [padded, length] = batcher.lengthsOf(views);
  for (const detail::PackedTensor& tensor : batcher.layout().inputs) {
    if (!tensor.comesFromRequests()) continue;
    const InputDesc desc = tensor.ofRequest(padded);
    if (const popef::TensorInfo& given = inputs.at(desc.name).info;
        given != popef::TensorInfo(desc.dataType, desc.shape))
      fail("input '{}' is {}, but the model takes {}", desc.name, toString(given), detail::typeOf(desc));
  }
  OutputTensors outputs;
  OutputMemoryView buffers;
  for (const OutputDesc& desc : getRequestOutputs(length)) {
    outputs[desc.name] = {{desc.dataType, desc.shape}, TensorMemory(desc.sizeInBytes)};
    buffers[desc.name] = outputs[desc.name].memory.getView();
  }
  detail::Request request = batcher.accept(views, buffers);
  request.options = options;
  server.submit(std::move(request), std::move(outputs), std::move(done));
}

std::vector<InputDesc> PackRunner::getRequestInputs(int64_t length) const {
  return describeRequest(layoutOf(dispatcher()), layoutOf(dispatcher()).inputs, length);
}

std::vector<OutputDesc> PackRunner::getRequestOutputs(int64_t length) const {
  return describeRequest(layoutOf(dispatcher()), layoutOf(dispatcher()).outputs, length);
}

int64_t PackRunner::getMaxLength() const { return layoutOf(dispatcher()).maxLength; }

PackRunnerConfig PackRunner::getConfig() const { return layoutOf(dispatcher()).config; }

}  // namespace poprt::runtime
