#pragma once

#include <memory>

#include "runtime/device/device.hpp"

namespace poprt::device {

/// A simulated IPU. POPRT_SIMULATOR, as it is when a model is loaded, chooses where its values and cycles come from.
std::shared_ptr<model_runtime::Device> makeSimulatedDevice();

}  // namespace poprt::device
