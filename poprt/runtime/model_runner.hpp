#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/runtime_config.hpp"

namespace poprt::runtime {

/// Totals since the runner was made.
struct RunnerStatistics {
  uint64_t requests = 0;         ///< That have succeeded.
  uint64_t simulatedCycles = 0;  ///< Of those requests, as the device counted them, without host transfers.
};

/// Serves a compiled model. Any number of threads may call it at once; their requests run one after another.
///
///   ModelRunner runner("model.popef");
///   InputMemoryView inputs{{"image", {pixels.data(), pixels.size() * sizeof(float)}}};
///   OutputMemoryView outputs{{"scores", {scores.data(), scores.size() * sizeof(float)}}};
///   runner.execute(inputs, outputs);
///
/// A request that fails throws poprt::Error and leaves its outputs as they were. executeAsync throws at once for a
/// wrong name or size, and through its futures for a fault in the values, such as an index out of range.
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

  std::vector<InputDesc> getExecuteInputs() const override;
  std::vector<OutputDesc> getExecuteOutputs() const override;

  RunnerStatistics getStatistics() const;

 private:
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace poprt::runtime
