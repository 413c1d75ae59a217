#pragma once

#include <memory>

#include "runtime/device/device.hpp"

namespace poprt::device {

/// A device that takes its values from the CPU kernels.
std::shared_ptr<model_runtime::Device> makeSimulatedDevice();

}  // namespace poprt::device
