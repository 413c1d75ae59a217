#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/completion.hpp"
#include "poprt/runtime/device_runner.hpp"
#include "poprt/runtime/host_tensor.hpp"
#include "poprt/runtime/host_value.hpp"
#include "poprt/runtime/run_options.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/runtime_config.hpp"
#include "poprt/runtime/statistics.hpp"
#include "poprt/runtime/stream.hpp"

namespace poprt::runtime {

/// Serves a compiled model to any number of threads.
///
///   ModelRunner runner("model.popef");
///   const OutputTensors outputs = runner.run({{"image", {{1, 3, 224, 224}, pixels}}});
///   const float* scores = outputs.at("scores").data<float>();
///
/// PopRT's `execute` takes bare memory instead: any number of the model's batches or, with RuntimeConfig::batchingDim,
/// of its rows. runAsync and executeAsync throw at once for a wrong name, type or size, and through their futures for
/// all else: a poprt::DeviceError, or a poprt::Error for a fault in the request's values, such as an index out of
/// range.
class ModelRunner : public DeviceRunner {
 public:
  ModelRunner(const std::string& popefPath, const RuntimeConfig& config = RuntimeConfig());
  ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config = RuntimeConfig());

  using DeviceRunner::operator=;

  /// Runs a request, and returns all of the model's outputs. Each input has the model's element type and shape, but any
  /// size on an open axis or on RuntimeConfig::batchingDim. An output that `buffers` names is written to the start of
  /// that memory, which may be larger than it needs. The runner allocates the others.
  OutputTensors run(const InputTensors& inputs, const OutputMemoryView& buffers = {}, const RunOptions& options = {});

  /// Queues such a request. The memory of the inputs and buffers must live until the future is ready; the maps need
  /// not.
  std::future<OutputTensors> runAsync(const InputTensors& inputs, const OutputMemoryView& buffers = {},
                                      const RunOptions& options = {});

  /// Queues such a request and never blocks: if its priority has no room, it throws QueueFullError. The inputs'
  /// memory must live until `done` is called, which it is unless this throws.
  void submit(const InputTensors& inputs, CompletionHandler done, const RunOptions& options = {});

  /// As `run`, for a model with strings, sequences, maps or optionals among its inputs or outputs. An optional input
  /// may be left out.
  HostValues runValues(const HostValues& inputs, const RunOptions& options = {});

  /// The inputs and outputs that runValues takes and gives, and the model's metadata.
  const popef::ModelDescription& getDescription() const;

  /// Starts a stream, in which each of these outputs feeds an input of the next request. Those inputs start as
  /// `initial` says, which is copied, or else as zeros. One with an open axis must be in `initial`.
  Stream openStream(const std::vector<StateTie>& ties, const InputTensors& initial = {});

  /// Of the latest requests, in the order in which they finished. RuntimeConfig::flushOnWaitingOutputs turns them on.
  std::vector<RequestTracepoint> getRequestTracepoints() const;
};

}  // namespace poprt::runtime
