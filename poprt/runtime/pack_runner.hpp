#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/completion.hpp"
#include "poprt/runtime/device_runner.hpp"
#include "poprt/runtime/run_options.hpp"
#include "poprt/runtime/runtime_config.hpp"

namespace poprt::runtime {

/// Serves sequences of different lengths without padding, by packing several into each batch.
///
///   PackRunner runner("model.popef", PackRunnerConfig());  // Compiled with --pack.
///   runner.execute({{"input_ids", {ids.data(), length * sizeof(int64_t)}}, ...}, {{"logits", ...}});
///
/// A request is one sequence, with each input at its real length. An output's buffer may have any size that is enough,
/// and its tail is left alone. Threads, errors and faults are as in ModelRunner. A batch is a whole pack, both in
/// getExecuteInputs and in the statistics, where its fill counts tokens.
class PackRunner : public DeviceRunner {
 public:
  PackRunner(const std::string& popefPath, const PackRunnerConfig& config = PackRunnerConfig());
  PackRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config = PackRunnerConfig());

  using DeviceRunner::operator=;

  /// As ModelRunner::submit. The inputs have the shapes that getRequestInputs gives for one length.
  void submit(const InputTensors& inputs, CompletionHandler done, const RunOptions& options = {});

  /// The tensors that a request must name, with the shapes of one request of this length.
  std::vector<InputDesc> getRequestInputs(int64_t length) const;
  std::vector<OutputDesc> getRequestOutputs(int64_t length) const;

  /// The length of the longest request.
  int64_t getMaxLength() const;

  /// The settings in force, with what was left to the archive filled in.
  PackRunnerConfig getConfig() const;
};

}  // namespace poprt::runtime
