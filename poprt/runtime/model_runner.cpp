#include "poprt/runtime/model_runner.hpp"

#include <mutex>

#include "poprt/runtime/job_queue.hpp"
#include "poprt/runtime/signature.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/device/simulated_device.hpp"

namespace poprt::runtime {
namespace {

void refuseUnsupported(const RuntimeConfig& config) {
  const RuntimeConfig defaults;
  std::vector<std::string> changed;
  const auto expectDefault = [&](const char* name, auto field) {
    if (std::invoke(field, config) != std::invoke(field, defaults))
      changed.push_back(std::string("RuntimeConfig::") + name);
  };
  expectDefault("runnerType", &RuntimeConfig::runnerType);
  expectDefault("deviceWaitConfig", [](const RuntimeConfig& c) {
    return std::pair(c.deviceWaitConfig.timeoutSec, c.deviceWaitConfig.sleepTimeSec);
  });
  expectDefault("threadSafe", &RuntimeConfig::threadSafe);
  expectDefault("timeoutNS", &RuntimeConfig::timeoutNS);
  expectDefault("batchingDim", &RuntimeConfig::batchingDim);
  expectDefault("ringBufferSizeMultiplier", &RuntimeConfig::ringBufferSizeMultiplier);
  expectDefault("autoReset", &RuntimeConfig::autoReset);
  expectDefault("flushOnWaitingOutputs", &RuntimeConfig::flushOnWaitingOutputs);
  expectDefault("batchSizeTimeoutNS", &RuntimeConfig::batchSizeTimeoutNS);
  expectDefault("dataParallelTimeoutNS", &RuntimeConfig::dataParallelTimeoutNS);
  expectDefault("isBatchSizeTimeoutEnabled", &RuntimeConfig::isBatchSizeTimeoutEnabled);
  expectDefault("requestTracepointsBufferSize", &RuntimeConfig::requestTracepointsBufferSize);
  expectDefault("replicaIdToDevice", &RuntimeConfig::replicaIdToDevice);
  expectDefault("flushByName",
                [](const RuntimeConfig& c) { return c.flushByName.first.size() + c.flushByName.second.size(); });
  if (!changed.empty()) fail("a value other than the default is not supported yet for {}", join(changed, ", "));
}

}  // namespace

struct ModelRunner::State {
  State(const std::shared_ptr<const popef::Model>& model, const RuntimeConfig& config)
      : signature(model->metadata, config.validateIOParams), device(device::makeSimulatedDevice()) {
    if (config.checkPackageHash) device::verifyWeights(*model);
    device->load(model);
  }

  void run(const detail::Request& request) {
    const std::scoped_lock lock(deviceMutex);
    device->run(request.inputs, request.outputs);
    ++requests;
  }

  const detail::Signature signature;
  const std::shared_ptr<model_runtime::Device> device;
  std::mutex deviceMutex;
  uint64_t requests = 0;
  detail::JobQueue queue;  // Last, so that it drains while the rest is alive.
};

ModelRunner::ModelRunner(const std::string& popefPath, const RuntimeConfig& config)
    : ModelRunner(std::make_shared<Executable>(popefPath), config) {}

ModelRunner::ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config) {
  if (!executable) fail("a ModelRunner needs an Executable, but got a null pointer");
  refuseUnsupported(config);
  // A copy shares the blobs, and keeps them whatever the caller does to the model.
  state_ = std::make_shared<State>(std::make_shared<popef::Model>(*executable->getPopefModel()), config);
}

BaseRunner& ModelRunner::operator=(BaseRunner&& other) {
  auto* runner = dynamic_cast<ModelRunner*>(&other);
  if (runner == nullptr) fail("only a ModelRunner can be assigned to a ModelRunner");
  state_ = std::move(runner->state_);
  return *this;
}

ModelRunner::~ModelRunner() = default;

void ModelRunner::execute(InputMemoryView& inputData, OutputMemoryView& outputData) {
  execute(std::as_const(inputData), std::as_const(outputData));
}

void ModelRunner::execute(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  state().run(state().signature.match(inputData, outputData));
}

OutputFutureMemoryView ModelRunner::executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) {
  return executeAsync(std::as_const(inputData), std::as_const(outputData));
}

OutputFutureMemoryView ModelRunner::executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  State& runner = state();
  detail::Request request = runner.signature.match(inputData, outputData);

  const auto promises = std::make_shared<std::vector<std::pair<std::promise<TensorMemoryView>, TensorMemoryView>>>();
  OutputFutureMemoryView futures;
  for (const OutputDesc& output : runner.signature.outputs()) {
    auto& [promise, view] = promises->emplace_back(std::promise<TensorMemoryView>(), outputData.at(output.name));
    futures[output.name] = promise.get_future();
  }

  runner.queue.push([&runner, request = std::move(request), promises] {
    try {
      runner.run(request);
    } catch (...) {
      for (auto& [promise, view] : *promises) promise.set_exception(std::current_exception());
      return;
    }
    for (auto& [promise, view] : *promises) promise.set_value(view);
  });
  return futures;
}

std::vector<InputDesc> ModelRunner::getExecuteInputs() const { return state().signature.inputs(); }

std::vector<OutputDesc> ModelRunner::getExecuteOutputs() const { return state().signature.outputs(); }

RunnerStatistics ModelRunner::getStatistics() const {
  const std::scoped_lock lock(state().deviceMutex);
  return {state().requests, static_cast<uint64_t>(state().device->cycleCount())};
}

ModelRunner::State& ModelRunner::state() const {
  if (!state_) fail("this ModelRunner has been moved from");
  return *state_;
}

}  // namespace poprt::runtime
