#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <string>

#include "poprt/device.hpp"

namespace poprt::runtime {

namespace detail {
struct DeviceState;
class Replicas;
}  // namespace detail

/// How long to wait for free IPUs. The first attempt is at once, and the last at the timeout.
struct DeviceWaitConfig {
  DeviceWaitConfig() = default;
  DeviceWaitConfig(int timeoutSec, int sleepTimeSec) : timeoutSec(timeoutSec), sleepTimeSec(sleepTimeSec) {}

  std::chrono::seconds timeoutSec = std::chrono::seconds(1);
  std::chrono::seconds sleepTimeSec = std::chrono::seconds(6);  ///< Between attempts.
};

/// One or more IPUs, which serve one runner at a time. They return to the pool when the last reference has gone.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device& other) = delete;
  Device(Device&&) = default;
  Device& operator=(Device&&) = default;

  /// Wraps a device of your own.
  Device(std::shared_ptr<model_runtime::Device> device);
  ~Device();

  std::string ipuVersion() const;
  const std::shared_ptr<model_runtime::Device> device() const;

  /// Makes a batch fail with this error, once `afterBatches` more have started. For testing a service's recovery:
  ///
  ///   device->injectFault(poprt::RecoverableRuntimeError(poprt::RecoveryAction::IPU_RESET, "parity error"));
  template <typename Fault>
  void injectFault(const Fault& fault, uint64_t afterBatches = 0) {
    injectFault(std::make_exception_ptr(fault), afterBatches);
  }
  void injectFault(const std::exception_ptr& fault, uint64_t afterBatches = 0);

 private:
  friend class detail::Replicas;
  const std::shared_ptr<detail::DeviceState>& state() const;

  std::shared_ptr<detail::DeviceState> state_;
};

using ReplicaIdToDevice = std::map<unsigned, std::shared_ptr<Device>>;

/// A view of the process's one pool of simulated IPUs: 16, or as many as POPRT_NUM_IPUS says when it is first used.
class DeviceManager {
 public:
  DeviceManager(const DeviceManager&) = delete;
  DeviceManager& operator=(const DeviceManager& other) = delete;
  DeviceManager(DeviceManager&&) = default;
  DeviceManager& operator=(DeviceManager&&) = delete;

  /// Its devices are "ipu21".
  DeviceManager();

  /// Its devices simulate this version, "ipu2" or "ipu21".
  explicit DeviceManager(const std::string& ipuVersion);
  ~DeviceManager();

  std::string ipuHardwareVersion();

  /// The number of IPUs in the pool, free or not.
  std::size_t getNumDevices() const;

  /// Attaches free IPUs, or throws if there are too few.
  std::shared_ptr<Device> getDevice(int64_t numIpus);
  std::shared_ptr<Device> getDevice(int64_t numIpus, const DeviceWaitConfig& wait);

  /// Attaches the one IPU with this number, counted from 0, or throws if it is taken.
  std::shared_ptr<Device> getSpecificDevice(int64_t deviceId);

 private:
  std::string ipuVersion_;
};

}  // namespace poprt::runtime
