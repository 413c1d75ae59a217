#pragma once

#include <exception>
#include <map>
#include <memory>
#include <mutex>

#include "poprt/device.hpp"

namespace poprt::runtime::detail {

/// What a Device remembers from one runner to the next.
struct DeviceState {
  const std::shared_ptr<model_runtime::Device> device;

  /// What it takes to cure `fault`.
  enum class Cure { kIpuReset, kWiderReset, kNone };
  std::exception_ptr fault;  // Both belong to the runner that has claimed the device.
  Cure cure = Cure::kNone;

  std::mutex injectionMutex;
  uint64_t batchesStarted = 0;
  std::multimap<uint64_t, std::exception_ptr> injected;  // By the value of batchesStarted at which each is due.

  /// Counts a batch, and throws if a fault is due.
  void startBatch() {
    const std::scoped_lock lock(injectionMutex);
    const uint64_t batch = batchesStarted++;
    if (injected.empty() || injected.begin()->first > batch) return;
    std::rethrow_exception(injected.extract(injected.begin()).mapped());
  }
};

}  // namespace poprt::runtime::detail
