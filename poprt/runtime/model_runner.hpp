#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/runtime_config.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

namespace detail {
class Server;
}

/// Serves a compiled model to any number of threads.
///
///   ModelRunner runner("model.popef");
///   InputMemoryView inputs{{"image", {pixels.data(), pixels.size() * sizeof(float)}}};
///   OutputMemoryView outputs{{"scores", {scores.data(), scores.size() * sizeof(float)}}};
///   runner.execute(inputs, outputs);
///
/// A request is any number of the model's batches or, with RuntimeConfig::batchingDim, of its rows. executeAsync throws
/// at once for a wrong name or size, and through its futures for all else: a poprt::DeviceError, or a poprt::Error for
/// a fault in the request's values, such as an index out of range.
class ModelRunner : public BaseRunner {
 public:
  ModelRunner(const std::string& popefPath, const RuntimeConfig& config = RuntimeConfig());
  ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config = RuntimeConfig());

  ModelRunner(const ModelRunner&) = delete;
  ModelRunner& operator=(const ModelRunner&) = delete;
  ModelRunner(ModelRunner&&) = default;
  ModelRunner& operator=(ModelRunner&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  /// Assignment through a BaseRunner. The other runner must be a ModelRunner.
  BaseRunner& operator=(BaseRunner&& other) override;

  /// Finishes the queued requests first.
  ~ModelRunner() override;

  void execute(InputMemoryView& inputData, OutputMemoryView& outputData) override;
  OutputFutureMemoryView executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) override;

  /// The same, for maps that are const or temporary.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  void execute(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  OutputFutureMemoryView executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// Of one batch.
  std::vector<InputDesc> getExecuteInputs() const override;
  std::vector<OutputDesc> getExecuteOutputs() const override;

  RunnerStatistics getStatistics() const override;

  /// Of the latest requests, in the order in which they finished. RuntimeConfig::flushOnWaitingOutputs turns them on.
  std::vector<RequestTracepoint> getRequestTracepoints() const;

  /// Also the one that the runner attached itself.
  ReplicaIdToDevice getDevices() const;

  /// Puts devices back to work after a fault, as autoReset would. Throws a fault that no reset cures.
  void resetDevices();

 protected:
  detail::Server& server() const;

 private:
  std::shared_ptr<detail::Server> server_;
};

}  // namespace poprt::runtime
