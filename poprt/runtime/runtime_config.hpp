#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/pack_runner_config.hpp"
#include "poprt/runtime/runtime_commons.hpp"

namespace poprt::runtime {

/// PopRT's settings, with its defaults.
struct RuntimeConfig {
  /// What makeRunner builds. The default leaves that to the archive.
  RunnerType runnerType = RunnerType::ModelRunner;

  /// For the device that a runner attaches when replicaIdToDevice is empty.
  DeviceWaitConfig deviceWaitConfig;

  /// False says that there is one caller, so `execute` sends a part-filled batch at once: nobody else could fill it.
  /// The runner is safe to share all the same.
  bool threadSafe = true;

  /// How long a part-filled batch waits for more rows, from its first. 0 is for ever. A full batch never waits,
  /// and nor does one of a model with open axes.
  std::chrono::nanoseconds timeoutNS = std::chrono::milliseconds(10);

  /// If false, a request may carry extra tensors, and buffers that are larger than its shortest input calls for.
  /// A missing or short one is always refused.
  bool validateIOParams = true;

  /// The axis of every input and output along which a request may have any size. Rows of different callers then share
  /// batches, if they are proven apart. By default, a request is a whole number of batches, end to end. A model with
  /// open axes needs none.
  uint32_t batchingDim = std::numeric_limits<uint32_t>::max();

  /// Whether loading checks the weights against their checksums. The rest of an archive is always checked.
  bool checkPackageHash = true;

  /// How many batches of one priority may wait for each replica. Past that, `executeAsync` blocks and `submit` throws.
  int64_t ringBufferSizeMultiplier = 2;

  /// Resets a device before its next batch, after an ApplicationRuntimeError or one that asks for IPU_RESET.
  bool autoReset = false;

  /// Turns the tracepoints on, as in PopRT. A batch that no request waits for is never run, whatever this says.
  bool flushOnWaitingOutputs = false;

  /// With isBatchSizeTimeoutEnabled, these two take the place of timeoutNS. A part-filled batch goes out this long
  /// after its first row, or this long after its latest, whichever is sooner. max() is for ever.
  std::chrono::nanoseconds batchSizeTimeoutNS = std::chrono::nanoseconds::max();
  std::chrono::nanoseconds dataParallelTimeoutNS = std::chrono::nanoseconds::max();
  bool isBatchSizeTimeoutEnabled = false;

  /// How many of the latest requests keep their tracepoints. 0 is all of them.
  std::size_t requestTracepointsBufferSize = 1000;

  /// One replica of the model runs on each of these devices. If there are none, the runner attaches one.
  ReplicaIdToDevice replicaIdToDevice = {};

  /// What fills the empty rows of a batch instead of zeros: for any of the inputs, one row or one batch. The runner
  /// copies it. The results of such rows are dropped, so of the outputs only the names are checked.
  std::pair<InputMemoryView, OutputMemoryView> flushByName;

  // Our additions.

  /// The most threads that compute one of this runner's batches. 0 means all that the process has (POPRT_NUM_THREADS),
  /// which is also the upper bound.
  int numThreads = 0;

  /// ModelRunner::run refuses a request whose outputs would take more than this. With open axes or loops, a request
  /// also fails where its activations would, before that memory is used.
  uint64_t maxRequestBytes = uint64_t{8} << 30;

  /// With open axes, requests share a batch only up to this sum of the first axis of their first input. 0 sets no
  /// bound.
  int64_t maxBatchRows = 0;

  /// How many devices the runner attaches if replicaIdToDevice is empty. Replicas that are busy together divide the
  /// cores, and so spend less time waiting for one another's threads.
  int numReplicas = 1;

  /// The last free replica then takes only a batch of a higher priority than one that is running. So an urgent request
  /// starts at once beside bulk work.
  bool reserveReplicaForPriority = false;
};

}  // namespace poprt::runtime
