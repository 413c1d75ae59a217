#pragma once

#include <memory>
#include <string>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

/// Each field is as in RuntimeConfig.
struct LightRunnerConfig {
  ReplicaIdToDevice replicaIdToDevice = {};
  DeviceWaitConfig deviceWaitConfig;
  bool checkPackageHash = true;
  bool validateIOParams = true;
  bool autoReset = false;
};

/// Runs each request on its caller's thread, with no queue or thread of its own. A request is a whole number of
/// batches. Any number of threads may call it; they take turns on the replicas.
class LightRunner : public BaseRunner {
 public:
  LightRunner(const std::shared_ptr<popef::Model>& model, const LightRunnerConfig& config = LightRunnerConfig());

  LightRunner(const LightRunner&) = delete;
  LightRunner& operator=(const LightRunner&) = delete;
  LightRunner(LightRunner&&) = default;
  LightRunner& operator=(LightRunner&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  /// Assignment through a BaseRunner. The other runner must be a LightRunner.
  BaseRunner& operator=(BaseRunner&& other) override;
  ~LightRunner() override;

  /// executeAsync returns futures that are already complete.
  void execute(InputMemoryView& inputData, OutputMemoryView& outputData) override;
  OutputFutureMemoryView executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) override;

  /// The same, for maps that are const or temporary.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  void execute(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  OutputFutureMemoryView executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  std::vector<InputDesc> getExecuteInputs() const override;
  std::vector<OutputDesc> getExecuteOutputs() const override;

  /// The inputs, then the weights of a model that was compiled with constantWeights=false. Those have
  /// popefContainsTensorData set.
  std::vector<InputDesc> getModelInputs() const;

  /// Copies a new value for a weight, which updateWeights will bring into use.
  void setInputAnchor(const std::string& name, const ConstTensorMemoryView& value);

  /// Switches to the new values, all at once: a request sees either the old weights or the new. They last through
  /// stop() and resets, and never change the archive or another runner. If they cannot be loaded, it throws and drops
  /// them.
  void updateWeights();

  /// Waits for the running requests, then unloads the devices, so that another runner can be given getDevices().
  /// Requests fail until reload().
  void stop();
  void reload();

  RunnerStatistics getStatistics() const override;

  /// As in ModelRunner.
  ReplicaIdToDevice getDevices() const;
  void resetDevices();

 private:
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace poprt::runtime
