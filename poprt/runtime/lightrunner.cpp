#include "poprt/runtime/lightrunner.hpp"

#include "poprt/runtime/detail/replicas.hpp"
#include "poprt/runtime/detail/row_batcher.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {

using detail::Clock;

struct LightRunner::State {
  State(const popef::Model& source, const LightRunnerConfig& config)
      : model(std::make_shared<popef::Model>(source)),
        batcher(source.metadata, {.validateIOParams = config.validateIOParams}),
        replicas(model, {config.replicaIdToDevice, config.deviceWaitConfig, config.checkPackageHash, config.autoReset},
                 recorder) {}

  /// All of a request's batches run under one lease, and so with one set of weights.
  void run(const detail::Request& request) {
    RequestTracepoint times{.submitted = Clock::now()};
    try {
      detail::Replicas::Lease lease = replicas.acquire();
      const detail::Signature::Model& tensors = batcher.signature().models()[request.buffers.model];
      model_runtime::Batch batch = request.buffers;
      for (int64_t done = 0; done < request.size; ++done) {
        lease.run(batch, 1);
        advance<const std::byte>(batch.inputs, tensors.inputs);
        advance<std::byte>(batch.outputs, tensors.outputs);
      }
    } catch (...) {
      recorder.noteRequest({.failed = true});
      throw;
    }
    times.finished = Clock::now();
    recorder.noteRequest(times);
  }

  template <typename Byte>
  static void advance(auto& buffers, const std::vector<DataDesc>& descs) {
    for (std::size_t index = 0; index < buffers.size(); ++index) {
      buffers[index] = static_cast<Byte*>(buffers[index]) + descs[index].sizeInBytes;
    }
  }

  std::mutex controlMutex;  // For the next two, and for stopping and starting.
  std::shared_ptr<const popef::Model> model;
  std::map<std::string, popef::TensorReader> newWeights;

  const detail::RowBatcher batcher;
  detail::Recorder recorder;
  detail::Replicas replicas;
};

LightRunner::LightRunner(const std::shared_ptr<popef::Model>& model, const LightRunnerConfig& config) {
  if (!model) fail("a LightRunner needs a model, but got a null pointer");
  state_ = std::make_shared<State>(*model, config);
}

BaseRunner& LightRunner::operator=(BaseRunner&& other) {
  auto* runner = dynamic_cast<LightRunner*>(&other);
  if (runner == nullptr) fail("only a LightRunner can be assigned to a LightRunner");
  state_ = std::move(runner->state_);
  return *this;
}

LightRunner::~LightRunner() = default;

void LightRunner::execute(InputMemoryView& inputData, OutputMemoryView& outputData) {
  execute(std::as_const(inputData), std::as_const(outputData));
}

void LightRunner::execute(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  state().run(state().batcher.accept(inputData, outputData));
}

OutputFutureMemoryView LightRunner::executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) {
  return executeAsync(std::as_const(inputData), std::as_const(outputData));
}

OutputFutureMemoryView LightRunner::executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  const detail::Request request = state().batcher.accept(inputData, outputData);
  detail::Results results;
  OutputFutureMemoryView futures =
      results.promise(state().batcher.signature().models()[request.buffers.model].outputs, outputData);
  std::exception_ptr failure;
  try {
    state().run(request);
  } catch (...) {
    failure = std::current_exception();
  }
  results.deliver(failure);
  return futures;
}

std::vector<InputDesc> LightRunner::getExecuteInputs() const { return state().batcher.signature().all().inputs; }

std::vector<OutputDesc> LightRunner::getExecuteOutputs() const { return state().batcher.signature().all().outputs; }

std::vector<InputDesc> LightRunner::getModelInputs() const {
  std::vector<InputDesc> inputs = getExecuteInputs();
  std::ranges::copy(state().batcher.signature().weights(), std::back_inserter(inputs));
  return inputs;
}

void LightRunner::setInputAnchor(const std::string& name, const ConstTensorMemoryView& value) {
  const std::vector<InputDesc>& weights = state().batcher.signature().weights();
  if (weights.empty())
    fail("cannot set '{}': the model has no weights to replace; compile it with constantWeights=false", name);
  const InputDesc& desc = weights[detail::positionOf("weight", name, weights)];
  if (std::cmp_not_equal(value.dataSizeBytes, desc.sizeInBytes)) {
    fail("weight '{}' has {} bytes, but {} takes {}", name, value.dataSizeBytes, detail::typeOf(desc),
         desc.sizeInBytes);
  }
  if (value.data == nullptr) fail("weight '{}' is a null pointer", name);

  popef::TensorDataInfo info;
  info.setName(name);
  info.setTensorInfo({desc.dataType, desc.shape});
  popef::TensorReader copy = popef::TensorReader::copyOf(info, value.data);
  const std::scoped_lock lock(state().controlMutex);
  state().newWeights[name] = std::move(copy);
}

void LightRunner::updateWeights() {
  State& runner = state();
  const std::scoped_lock lock(runner.controlMutex);
  if (runner.newWeights.empty()) return;
  detail::Replicas::Lease lease = runner.replicas.acquire();
  const auto model = std::make_shared<popef::Model>(*runner.model);
  for (popef::TensorReader& tensor : model->tensors) {
    if (auto replacement = runner.newWeights.extract(tensor.info.name())) tensor = std::move(replacement.mapped());
  }
  // One replica tries it first, so that weights which cannot be loaded never come into use. The others load it before
  // their next request.
  lease.switchTo(model);
  runner.replicas.replaceModel(runner.model = model);
}

void LightRunner::stop() {
  const std::scoped_lock lock(state().controlMutex);
  state().replicas.stop();
}

void LightRunner::reload() {
  const std::scoped_lock lock(state().controlMutex);
  state().replicas.start();
}

RunnerStatistics LightRunner::getStatistics() const { return state().recorder.statistics(); }

ReplicaIdToDevice LightRunner::getDevices() const { return state().replicas.devices(); }

void LightRunner::resetDevices() { state().replicas.reset(); }

LightRunner::State& LightRunner::state() const {
  if (!state_) fail("this LightRunner has been moved from");
  return *state_;
}

}  // namespace poprt::runtime
