// The seam where hardware would attach. Runners know only this interface; poprt::runtime::Device wraps one for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/error.hpp"

namespace model_runtime {

/// The buffers of one run, in the order of the model's anchors without its weights, and of their sizes. They need no
/// alignment and may overlap.
struct Batch {
  std::size_t model = 0;  ///< Which of a fused archive's models to run. The buffers are that model's alone.
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

  /// If not 0, only this much of an automatic pack is in use, and a device may leave out the rest.
  std::int64_t tokens = 0;
  std::int64_t requests = 0;

  /// Only for a model with open axes: the shape of each input, and the most memory that the run may take. If `requests`
  /// is more than 1, the buffers and shapes are those of that many, one after another, and none may affect another.
  std::vector<std::vector<std::int64_t>> inputShapes;
  std::uint64_t memoryLimit = UINT64_MAX;

  /// Set instead of `outputs` where data may decide their shapes. The device calls it once the run has succeeded.
  std::function<std::vector<void*>(const std::vector<std::vector<std::int64_t>>& shapes)> placeOutputs;

  /// If set, the device calls it between steps, and with true between the trips of a loop. It throws to stop the run.
  std::function<void(bool betweenTrips)> checkpoint;

  /// A random operator's draws follow from this seed, its own and this number. With neither seed, they are arbitrary.
  std::optional<std::uint64_t> seed;
  std::uint64_t requestNumber = 0;

  /// Set if nobody looks at the outputs after a failure, so that the device may write them as it goes. They then
  /// overlap nothing, except that a cache may lie where its past does.
  bool outputsArePrivate = false;
};

/// Runs one archive at a time, for one caller at a time.
///
/// A poprt::DeviceError from it is a fault of the device, and any other poprt::Error a fault in the batch's values,
/// after which the device must still work. An exception of any other type counts as an unrecoverable fault.
class Device {
 public:
  virtual ~Device() = default;

  /// "ipu2" or "ipu21".
  virtual std::string ipuVersion() const = 0;
  virtual std::int64_t numIpus() const = 0;

  /// Replaces what is loaded. Throws if the device cannot run the model.
  virtual void load(std::shared_ptr<const popef::Model> model) = 0;
  virtual void unload() noexcept = 0;

  /// If it throws, the outputs are untouched, unless they are private.
  virtual void run(const Batch& batch) = 0;

  /// Clears a fault. The model is loaded again afterwards.
  virtual void reset() = 0;

  /// The cycles of all batches that have run to their end, without host transfers.
  virtual std::int64_t cycleCount() const = 0;
};

}  // namespace model_runtime
