#include "poprt/runtime/lightrunner.hpp"

#include <atomic>

#include "poprt/runtime/detail/dispatcher.hpp"
#include "poprt/runtime/detail/row_batcher.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {

namespace {

using detail::Clock;

const popef::Model& required(const std::shared_ptr<popef::Model>& model) {
  if (!model) fail("a LightRunner needs a model, but got a null pointer");
  return *model;
}

}  // namespace

class LightRunner::State final : public detail::Dispatcher {
 public:
  State(const popef::Model& source, const LightRunnerConfig& config)
      : model(std::make_shared<popef::Model>(source)),
        batcher_(source.metadata, {.validateIOParams = config.validateIOParams}),
        replicas_(model, detail::Replicas::Settings::of(config), recorder_) {}

  void execute(const InputMemoryView& inputs, const OutputMemoryView& outputs) override {
    run(batcher_.accept(inputs, outputs));
  }

  OutputFutureMemoryView executeAsync(const InputMemoryView& inputs, const OutputMemoryView& outputs) override {
    const detail::Request request = batcher_.accept(inputs, outputs);
    detail::Results results;
    OutputFutureMemoryView futures = results.promise(signature().models()[request.buffers.model].outputs, outputs);
    std::exception_ptr failure;
    try {
      run(request);
    } catch (...) {
      failure = std::current_exception();
    }
    results.deliver(failure, {});
    return futures;
  }

  const detail::Signature& signature() const override { return batcher_.signature(); }
  detail::Replicas& replicas() override { return replicas_; }
  RunnerStatistics statistics() const override { return recorder_.statistics(); }

  std::mutex controlMutex;  // For the next two, and for stopping and starting.
  std::shared_ptr<const popef::Model> model;
  std::map<std::string, popef::TensorReader> newWeights;

 private:
  /// All of a request's batches run under one lease, and so with one set of weights.
  void run(const detail::Request& request) {
    RequestTracepoint times{.submitted = Clock::now()};
    try {
      detail::Replicas::Lease lease = replicas_.acquire();
      const detail::Signature::Model& tensors = signature().models()[request.buffers.model];
      model_runtime::Batch batch = request.buffers;
      for (int64_t done = 0; done < request.size; ++done) {
        batch.requestNumber = runs_++;
        lease.run(batch, 1);
        advance<const std::byte>(batch.inputs, tensors.inputs);
        advance<std::byte>(batch.outputs, tensors.outputs);
      }
      request.deliverHeldOutputs();
    } catch (...) {
      recorder_.noteRequest({.failed = true});
      throw;
    }
    times.finished = Clock::now();
    recorder_.noteRequest(times);
  }

  template <typename Byte>
  static void advance(auto& buffers, const std::vector<DataDesc>& descs) {
    for (std::size_t index = 0; index < buffers.size(); ++index) {
      buffers[index] = static_cast<Byte*>(buffers[index]) + descs[index].sizeInBytes;
    }
  }

  const detail::RowBatcher batcher_;
  detail::Recorder recorder_;
  detail::Replicas replicas_;
  std::atomic<uint64_t> runs_ = 0;
};

LightRunner::LightRunner(const std::shared_ptr<popef::Model>& model, const LightRunnerConfig& config)
    : DeviceRunner("LightRunner", std::make_shared<State>(required(model), config)) {}

std::vector<InputDesc> LightRunner::getModelInputs() const {
  std::vector<InputDesc> inputs = getExecuteInputs();
  std::ranges::copy(state().signature().weights(), std::back_inserter(inputs));
  return inputs;
}

void LightRunner::setInputAnchor(const std::string& name, const ConstTensorMemoryView& value) {
  const std::vector<InputDesc>& weights = state().signature().weights();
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
  detail::Replicas::Lease lease = runner.replicas().acquire();
  const auto model = std::make_shared<popef::Model>(*runner.model);
  for (popef::TensorReader& tensor : model->tensors) {
    if (auto replacement = runner.newWeights.extract(tensor.info.name())) tensor = std::move(replacement.mapped());
  }
  // One replica tries it first, so that weights which cannot be loaded never come into use. The others load it before
  // their next request.
  lease.switchTo(model);
  runner.replicas().replaceModel(runner.model = model);
}

void LightRunner::stop() {
  const std::scoped_lock lock(state().controlMutex);
  state().replicas().stop();
}

void LightRunner::reload() {
  const std::scoped_lock lock(state().controlMutex);
  state().replicas().start();
}

LightRunner::State& LightRunner::state() const { return static_cast<State&>(dispatcher()); }

}  // namespace poprt::runtime
