#pragma once

#include <memory>
#include <string>

#include "poprt/device.hpp"

namespace poprt::device {

/// Simulated IPUs. POPRT_SIMULATOR, as it is when a model is loaded, chooses where values and cycles come from.
std::unique_ptr<model_runtime::Device> makeSimulatedDevice(const std::string& ipuVersion, int64_t numIpus);

}  // namespace poprt::device
