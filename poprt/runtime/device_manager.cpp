#include "poprt/runtime/device_manager.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <thread>

#include "poprt/runtime/detail/device_state.hpp"
#include "runtime/base/per_process.hpp"
#include "runtime/base/text.hpp"
#include "runtime/device/simulated_device.hpp"
#include "runtime/simulator/target.hpp"

namespace poprt::runtime {
namespace {

constexpr int64_t kDefaultIpus = 16;
constexpr int64_t kMaxIpus = 65536;

int64_t ipuCountFromEnvironment() {
  const char* text = std::getenv("POPRT_NUM_IPUS");
  if (text == nullptr || *text == '\0') return kDefaultIpus;
  const auto count = parseNumber<int64_t>(text);
  if (!count || *count < 1 || *count > kMaxIpus) fail("POPRT_NUM_IPUS must be from 1 to {}, not '{}'", kMaxIpus, text);
  return *count;
}

class Pool {
 public:
  static Pool& instance() { return base::perProcess<Pool>(); }

  int64_t size() const { return size_; }

  /// Takes the first `count` free IPUs with numbers from `begin` to before `end`. Null if there are too few.
  std::shared_ptr<Device> tryAttach(const std::string& version, int64_t count, int64_t begin, int64_t end) {
    std::vector<int64_t> ipus;
    auto device = device::makeSimulatedDevice(version, count);
    {
      const std::scoped_lock lock(mutex_);
      for (int64_t ipu = begin; ipu < end && std::ssize(ipus) < count; ++ipu) {
        if (!taken_.contains(ipu)) ipus.push_back(ipu);
      }
      if (std::ssize(ipus) < count) return nullptr;
      taken_.insert(ipus.begin(), ipus.end());
    }
    const auto release = [this, ipus](const model_runtime::Device* attached) {
      if (this != &instance()) return;  // It was inherited through fork(), perhaps in the middle of a batch.
      delete attached;
      const std::scoped_lock lock(mutex_);
      for (const int64_t ipu : ipus) taken_.erase(ipu);
    };
    return std::make_shared<Device>(std::shared_ptr<model_runtime::Device>(device.release(), release));
  }

 private:
  int64_t size_ = ipuCountFromEnvironment();
  std::mutex mutex_;
  std::set<int64_t> taken_;
};

}  // namespace

Device::Device(std::shared_ptr<model_runtime::Device> device)
    : state_(std::make_shared<detail::DeviceState>(std::move(device))) {
  if (!state_->device) fail("a Device needs a model_runtime::Device, but got a null pointer");
}

Device::~Device() = default;

std::string Device::ipuVersion() const { return state()->device->ipuVersion(); }

const std::shared_ptr<model_runtime::Device> Device::device() const { return state()->device; }

void Device::injectFault(const std::exception_ptr& fault, uint64_t afterBatches) {
  if (!fault) fail("the fault to inject is a null pointer");
  detail::DeviceState& device = *state();
  const std::scoped_lock lock(device.injectionMutex);
  device.injected.emplace(device.batchesStarted + std::min<uint64_t>(afterBatches, INT64_MAX), fault);
}

const std::shared_ptr<detail::DeviceState>& Device::state() const {
  if (!state_) fail("this Device has been moved from");
  return state_;
}

DeviceManager::DeviceManager() : DeviceManager("") {}

DeviceManager::DeviceManager(const std::string& ipuVersion) {
  if (ipuVersion == "cpu") fail("a device is ipu21 or ipu2; either runs an archive for the cpu target");
  ipuVersion_ = simulator::targetNamed(ipuVersion).name;
}

DeviceManager::~DeviceManager() = default;

std::string DeviceManager::ipuHardwareVersion() { return ipuVersion_; }

std::size_t DeviceManager::getNumDevices() const { return Pool::instance().size(); }

std::shared_ptr<Device> DeviceManager::getDevice(int64_t numIpus) { return getDevice(numIpus, {0, 0}); }

std::shared_ptr<Device> DeviceManager::getDevice(int64_t numIpus, const DeviceWaitConfig& wait) {
  using Seconds = std::chrono::duration<double>;  // No timeout overflows it.
  Pool& pool = Pool::instance();
  if (numIpus < 1 || numIpus > pool.size()) {
    fail("cannot attach {} IPUs: the pool has {} (POPRT_NUM_IPUS)", numIpus, pool.size());
  }
  if (wait.timeoutSec.count() < 0 || wait.sleepTimeSec.count() < 0) fail("a DeviceWaitConfig cannot be negative");

  const auto start = std::chrono::steady_clock::now();
  while (true) {
    if (auto device = pool.tryAttach(ipuVersion_, numIpus, 0, pool.size())) return device;
    const Seconds left = Seconds(wait.timeoutSec) - (std::chrono::steady_clock::now() - start);
    if (left.count() <= 0) {
      fail(
          "cannot attach {} IPU(s): too few of the pool's {} are free after {} s. Release a runner or a Device, raise "
          "POPRT_NUM_IPUS, or wait longer with a DeviceWaitConfig",
          numIpus, pool.size(), wait.timeoutSec.count());
    }
    std::this_thread::sleep_for(std::min(left, std::max<Seconds>(wait.sleepTimeSec, std::chrono::milliseconds(10))));
  }
}

std::shared_ptr<Device> DeviceManager::getSpecificDevice(int64_t deviceId) {
  Pool& pool = Pool::instance();
  if (deviceId < 0 || deviceId >= pool.size())
    fail("there is no device {}; they are 0 to {}", deviceId, pool.size() - 1);
  auto device = pool.tryAttach(ipuVersion_, 1, deviceId, deviceId + 1);
  if (!device) fail("device {} is already attached", deviceId);
  return device;
}

}  // namespace poprt::runtime
