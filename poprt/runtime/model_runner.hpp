#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poprt/executable.hpp"
#include "poprt/runtime/device_runner.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/runtime_config.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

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
class ModelRunner : public DeviceRunner {
 public:
  ModelRunner(const std::string& popefPath, const RuntimeConfig& config = RuntimeConfig());
  ModelRunner(const std::shared_ptr<Executable>& executable, const RuntimeConfig& config = RuntimeConfig());

  using DeviceRunner::operator=;

  /// Of the latest requests, in the order in which they finished. RuntimeConfig::flushOnWaitingOutputs turns them on.
  std::vector<RequestTracepoint> getRequestTracepoints() const;
};

}  // namespace poprt::runtime
