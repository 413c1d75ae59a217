#pragma once

#include <memory>
#include <string>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/device_runner.hpp"

namespace poprt::runtime {

/// Each field is as in RuntimeConfig.
struct LightRunnerConfig {
  ReplicaIdToDevice replicaIdToDevice = {};
  DeviceWaitConfig deviceWaitConfig;
  bool checkPackageHash = true;
  bool validateIOParams = true;
  bool autoReset = false;
  int numThreads = 0;
};

/// Runs each request on its caller's thread, with no queue or thread of its own. A request is a whole number of
/// batches. Any number of threads may call it; they take turns on the replicas. executeAsync returns
/// futures that are already complete.
class LightRunner : public DeviceRunner {
 public:
  LightRunner(const std::shared_ptr<popef::Model>& model, const LightRunnerConfig& config = LightRunnerConfig());

  using DeviceRunner::operator=;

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

 private:
  class State;
  State& state() const;
};

}  // namespace poprt::runtime
