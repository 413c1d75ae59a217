#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/runtime_config.hpp"

namespace poprt::runtime {

namespace detail {
class Server;
}

/// Serves sequences of different lengths without padding, by packing several into each batch.
///
///   PackRunner runner("model.popef", PackRunnerConfig());  // Compiled with --pack.
///   runner.execute({{"input_ids", {ids.data(), length * sizeof(int64_t)}}, ...}, {{"logits", ...}});
///
/// A request is one sequence, with each input at its real length. An output's buffer may have any size that is enough,
/// and its tail is left alone. Threads, errors and faults are as in ModelRunner.
class PackRunner : public BaseRunner {
 public:
  PackRunner(const std::string& popefPath, const PackRunnerConfig& config = PackRunnerConfig());
  PackRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config = PackRunnerConfig());

  PackRunner(const PackRunner&) = delete;
  PackRunner& operator=(const PackRunner&) = delete;
  PackRunner(PackRunner&&) = default;
  PackRunner& operator=(PackRunner&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  /// Assignment through a BaseRunner. The other runner must be a PackRunner.
  BaseRunner& operator=(BaseRunner&& other) override;

  /// Finishes the queued requests first.
  ~PackRunner() override;

  void execute(InputMemoryView& inputData, OutputMemoryView& outputData) override;
  OutputFutureMemoryView executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) override;

  /// The same, for maps that are const or temporary.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  void execute(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  OutputFutureMemoryView executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// The tensors that a request must name, with the shapes of a whole pack.
  std::vector<InputDesc> getExecuteInputs() const override;
  std::vector<OutputDesc> getExecuteOutputs() const override;

  /// The same with the shapes of one request of this length.
  std::vector<InputDesc> getRequestInputs(int64_t length) const;
  std::vector<OutputDesc> getRequestOutputs(int64_t length) const;

  /// The length of the longest request.
  int64_t getMaxLength() const;

  /// The settings in force, with what was left to the archive filled in.
  PackRunnerConfig getConfig() const;

  /// As in ModelRunner. A batch is a pack, and its fill counts tokens.
  RunnerStatistics getStatistics() const override;
  ReplicaIdToDevice getDevices() const;
  void resetDevices();

 private:
  detail::Server& server() const;

  std::shared_ptr<detail::Server> server_;
};

}  // namespace poprt::runtime
