#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <utility>

#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime {

class Device;

enum class RunnerType { ModelRunner = 0, PackRunner, ModelFusionRunner };

using ReplicaIdToDevice = std::map<unsigned, std::shared_ptr<Device>>;

struct DeviceWaitConfig {
  DeviceWaitConfig() = default;
  DeviceWaitConfig(int timeoutSec, int sleepTimeSec) : timeoutSec(timeoutSec), sleepTimeSec(sleepTimeSec) {}

  std::chrono::seconds timeoutSec = std::chrono::seconds(1);
  std::chrono::seconds sleepTimeSec = std::chrono::seconds(6);
};

/// PopRT's settings, with its defaults. Those without a comment are refused at any other value.
struct RuntimeConfig {
  RunnerType runnerType = RunnerType::ModelRunner;
  DeviceWaitConfig deviceWaitConfig;
  bool threadSafe = true;
  std::chrono::nanoseconds timeoutNS = std::chrono::milliseconds(10);

  /// If false, a request may carry extra tensors and oversized buffers. A missing or short one is always refused.
  bool validateIOParams = true;

  uint32_t batchingDim = std::numeric_limits<uint32_t>::max();

  /// Whether loading checks the weights against their checksums. The rest of an archive is always checked.
  bool checkPackageHash = true;

  int64_t ringBufferSizeMultiplier = 2;
  bool autoReset = false;
  bool flushOnWaitingOutputs = false;
  std::chrono::nanoseconds batchSizeTimeoutNS = std::chrono::nanoseconds::max();
  std::chrono::nanoseconds dataParallelTimeoutNS = std::chrono::nanoseconds::max();
  bool isBatchSizeTimeoutEnabled = false;
  std::size_t requestTracepointsBufferSize = 1000;
  ReplicaIdToDevice replicaIdToDevice = {};
  std::pair<InputMemoryView, OutputMemoryView> flushByName;
};

}  // namespace poprt::runtime
