#pragma once

#include <string>
#include <utility>
#include <vector>

#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime {

/// Where a request goes in single-row mode: NextFit looks from the latest row on, and FirstFit from the first.
enum class PackAlgorithm { NextFit, FirstFit };

/// PopRT's settings, with its defaults. An archive that was compiled with `pack` needs none of them.
struct PackRunnerConfig {
  explicit PackRunnerConfig(int timeoutInMicroSeconds = 0, int maxValidNum = 0, std::string dynamicInputName = "",
                            std::string unpackInfoInputName = "")
      : timeoutInMicroSeconds(timeoutInMicroSeconds),
        maxValidNum(maxValidNum),
        dynamicInputName(std::move(dynamicInputName)),
        unpackInfoInputName(std::move(unpackInfoInputName)) {}

  void enablePaddingRemovePattern(std::string maskName, std::vector<std::string> dynamicGroup) {
    enablePaddingRemove = true;
    this->maskName = std::move(maskName);
    this->dynamicGroup = std::move(dynamicGroup);
  }

  void enableSingleRowMode(std::string maskName, std::string unpackInfoName = "", int delimiterNum = 0) {
    disableDataAcrossRows = true;
    this->maskName = std::move(maskName);
    if (!unpackInfoName.empty()) unpackInfoInputName = std::move(unpackInfoName);
    this->delimiterNum = delimiterNum;
  }

  RunnerType runnerType = RunnerType::PackRunner;
  DeviceWaitConfig deviceWaitConfig;

  /// How long a pack waits for more requests, from its first. With 0, it goes as soon as a device is free.
  int timeoutInMicroSeconds = 0;

  /// The rows of a pack, for a model whose inputs are one flat run of tokens. -1 takes them from the first axis.
  int compileBatchSize = -1;

  /// The most requests in a pack. 0, or more than the model has room for, means as many as it has room for.
  int maxValidNum = 0;

  /// An input that has a value for each token. Its size in a request is the request's length.
  std::string dynamicInputName = "";

  /// The input of a hand-prepared model that the runner fills with the stride from each request to the next.
  /// Whatever a request gives for it is ignored.
  std::string unpackInfoInputName = "";

  /// The input that is 1 for each token, and 0 for any padding after them. Padding is never computed. A hand-prepared
  /// model gets each token's request in it instead, numbered from 1.
  std::string maskName = "";

  /// With enablePaddingRemove, the inputs that are padded as the mask is. The others may be already trimmed.
  std::vector<std::string> dynamicGroup;

  PackAlgorithm algo = PackAlgorithm::NextFit;

  /// Single-row mode: no request crosses the end of a row. A model with AttentionMask is always served so.
  bool disableDataAcrossRows = false;

  bool enablePaddingRemove = false;

  /// Zeros between the requests of a row, in single-row mode.
  int delimiterNum = 0;

  /// Whether two packs may wait for each replica, or only one.
  bool enablePrefetchDatastreams = true;

  // Our additions. The first three are as in RuntimeConfig.

  ReplicaIdToDevice replicaIdToDevice = {};
  bool checkPackageHash = true;
  bool autoReset = false;

  /// Runs a hand-prepared model on four trial packs when loading, and refuses it if one request affects another.
  bool checkIsolation = true;

  /// As in RuntimeConfig.
  int numThreads = 0;

  /// How many packs of one priority may wait for each replica. 0 leaves that to enablePrefetchDatastreams.
  int64_t maxQueuedPacks = 0;
};

}  // namespace poprt::runtime
