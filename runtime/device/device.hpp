// The seam where hardware would attach. Runners know only this interface.
#pragma once

#include <memory>
#include <span>

#include "popef/Model.hpp"

namespace model_runtime {

/// Runs one model at a time, for one caller at a time.
class Device {
 public:
  virtual ~Device() = default;

  /// Replaces the loaded model. Throws if the device cannot run it.
  virtual void load(std::shared_ptr<const popef::Model> model) = 0;

  /// Runs one batch. The buffers are in the order of the model's input and output anchors, and of their sizes. They
  /// need no alignment and may overlap. If it throws, the outputs are untouched and the device is still usable.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) = 0;

  /// The cycles of all batches that have run to their end, without host transfers.
  virtual int64_t cycleCount() const = 0;
};

}  // namespace model_runtime
