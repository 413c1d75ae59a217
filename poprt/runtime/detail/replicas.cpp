#include "poprt/runtime/detail/replicas.hpp"

#include <algorithm>
#include <set>
#include <system_error>

#include "poprt/logging.hpp"
#include "runtime/base/parallel.hpp"
#include "runtime/base/per_process.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/device/simulated_device.hpp"

namespace poprt::runtime::detail {
namespace {

using Cure = DeviceState::Cure;

/// Nothing if the device is sound: the request was at fault, or the host was short of memory or threads.
std::optional<Cure> cureFor(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const ApplicationRuntimeError&) {
    return Cure::kIpuReset;
  } catch (const RecoverableRuntimeError& error) {
    return error.getRecoveryAction() == RecoveryAction::IPU_RESET ? Cure::kIpuReset : Cure::kWiderReset;
  } catch (const DeviceError&) {
    return Cure::kNone;
  } catch (const Error&) {
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  } catch (const std::system_error& error) {
    const bool passes =
        error.code() == std::errc::resource_unavailable_try_again || error.code() == std::errc::not_enough_memory;
    return passes ? std::nullopt : std::optional(Cure::kNone);
  } catch (...) {
    return Cure::kNone;
  }
}

/// Empty for the cpu target, which suits any device.
std::string versionOf(const popef::Metadata& metadata) {
  return metadata.ipuVersion() == 0 ? "" : formatted("ipu{}", metadata.ipuVersion());
}

void checkSuits(const popef::Metadata& metadata, const model_runtime::Device& device) {
  if (const std::string version = versionOf(metadata); !version.empty() && version != device.ipuVersion()) {
    fail("the archive is for {0}, but the device is {1}; compile it with --ipu_version {1}", version,
         device.ipuVersion());
  }
  if (metadata.numIpus() != device.numIpus()) {
    fail("the archive is for {} IPU(s), but the device has {}", metadata.numIpus(), device.numIpus());
  }
}

/// The pool stands for a machine's chips, so an archive that needs none gets a device outside it.
std::shared_ptr<Device> attachFor(const popef::Metadata& metadata, const DeviceWaitConfig& wait) {
  const std::string version = versionOf(metadata);
  if (version.empty()) return std::make_shared<Device>(device::makeSimulatedDevice(version, 1));
  return DeviceManager(version).getDevice(metadata.numIpus(), wait);
}

/// By the device itself, since any number of Device objects can wrap one.
struct ClaimedDevices {
  std::mutex mutex;
  std::set<const model_runtime::Device*> devices;
};

}  // namespace

Replicas::Claim::Claim(model_runtime::Device& device) : device_(device) {
  auto& claimed = base::perProcess<ClaimedDevices>();
  const std::scoped_lock lock(claimed.mutex);
  if (!claimed.devices.insert(&device).second) {
    fail("the device is in use by another runner or replica; destroy that runner first, or stop() a LightRunner");
  }
}

Replicas::Claim::~Claim() {
  device_.unload();
  auto& claimed = base::perProcess<ClaimedDevices>();
  const std::scoped_lock lock(claimed.mutex);
  claimed.devices.erase(&device_);
}

Replicas::Lease::~Lease() {
  if (owner_ == nullptr) return;
  const std::scoped_lock lock(owner_->mutex_);
  replica_.leased = false;
  owner_->changed_.notify_all();
}

void Replicas::Lease::callDevice(const auto& action) {
  try {
    const base::ThreadLimit limit(owner_->threads_);
    action();
  } catch (...) {
    if (const std::optional<Cure> cure = cureFor(std::current_exception())) {
      const std::scoped_lock lock(owner_->mutex_);
      replica_.state->fault = std::current_exception();
      replica_.state->cure = *cure;
      replica_.resetIsDue = owner_->autoReset_ && *cure == Cure::kIpuReset;
    }
    throw;
  }
}

void Replicas::Lease::prepare() {
  DeviceState& state = *replica_.state;
  if (state.fault) {
    if (const std::scoped_lock lock(owner_->mutex_); !replica_.resetIsDue) std::rethrow_exception(state.fault);
    logging::warn("resetting the device after a fault");
    replica_.loaded = nullptr;
    callDevice([&] { state.device->reset(); });
    owner_->recorder_.noteReset();
    const std::scoped_lock lock(owner_->mutex_);
    state.fault = nullptr;
    replica_.resetIsDue = false;
  }
  if (replica_.loaded == model_) return;
  replica_.loaded = nullptr;
  callDevice([&] { state.device->load(model_); });
  replica_.loaded = model_;
}

void Replicas::Lease::run(const model_runtime::Batch& batch, double fill) {
  prepare();
  model_runtime::Device& device = *replica_.state->device;
  int64_t cycles = 0;
  callDevice([&] {
    replica_.state->startBatch();
    const int64_t before = device.cycleCount();
    device.run(batch);
    cycles = device.cycleCount() - before;
  });
  owner_->recorder_.noteBatch(fill, cycles);
}

Replicas::Replicas(std::shared_ptr<const popef::Model> model, const Settings& settings, Recorder& recorder)
    : recorder_(recorder),
      autoReset_(settings.autoReset),
      threads_(settings.threads),
      devices_(settings.devices),
      model_(std::move(model)) {
  const popef::Metadata& metadata = model_->metadata;
  if (threads_ < 0) fail("numThreads cannot be {}; 0 means all of the process's", threads_);
  if (const base::ThreadLimit limit(threads_); settings.checkWeights) device::verifyWeights(*model_);
  if (settings.count < 1) fail("numReplicas must be at least 1, not {}", settings.count);
  for (int id = 0; settings.devices.empty() && id < settings.count; ++id)
    devices_[id] = attachFor(metadata, settings.wait);
  for (const auto& [id, device] : devices_) {
    if (!device) fail("the device of replica {} is a null pointer", id);
    checkSuits(metadata, *device->device());
    replicas_.emplace_back().state = device->state();
  }
  start();
}

Replicas::Replica* Replicas::findFree() {
  const auto found =
      std::ranges::find_if(replicas_, [](const Replica& each) { return !each.leased && each.isUsable(); });
  return stopped_ || found == replicas_.end() ? nullptr : &*found;
}

Replicas::Lease Replicas::acquire() {
  std::unique_lock lock(mutex_);
  const uint64_t turn = nextTurn_++;
  const auto hopeless = [&] { return stopped_ || std::ranges::none_of(replicas_, &Replica::isUsable); };
  changed_.wait(lock, [&] { return turn == currentTurn_ && (findFree() != nullptr || hopeless()); });
  ++currentTurn_;
  changed_.notify_all();
  if (stopped_) fail("the runner is stopped; reload() it first");
  Replica* replica = findFree();
  if (replica == nullptr) std::rethrow_exception(replicas_.front().state->fault);
  replica->leased = true;
  return {*this, *replica};
}

std::optional<Replicas::Lease> Replicas::tryAcquire() {
  const std::scoped_lock lock(mutex_);
  Replica* replica = nextTurn_ == currentTurn_ ? findFree() : nullptr;
  if (replica == nullptr) return std::nullopt;
  replica->leased = true;
  return std::make_optional<Lease>(*this, *replica);
}

bool Replicas::areUsable() const {
  const std::scoped_lock lock(mutex_);
  return !stopped_ && std::ranges::any_of(replicas_, &Replica::isUsable);
}

void Replicas::replaceModel(std::shared_ptr<const popef::Model> model) {
  const std::scoped_lock lock(mutex_);
  model_ = std::move(model);
}

void Replicas::reset() {
  const std::scoped_lock lock(mutex_);
  std::exception_ptr incurable;
  for (Replica& replica : replicas_) {
    if (!replica.claim || !replica.state->fault) continue;
    replica.resetIsDue = replica.state->cure != Cure::kNone;
    if (!replica.resetIsDue) incurable = replica.state->fault;
  }
  changed_.notify_all();
  if (incurable) std::rethrow_exception(incurable);
}

void Replicas::stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return std::ranges::none_of(replicas_, &Replica::leased); });
  for (Replica& replica : replicas_) {
    replica.claim.reset();
    replica.loaded = nullptr;
  }
}

void Replicas::start() {
  if (const std::scoped_lock lock(mutex_); !stopped_) return;
  try {
    for (Replica& replica : replicas_) {
      std::unique_lock lock(mutex_);
      replica.claim.emplace(*replica.state->device);
      replica.resetIsDue = replica.state->fault && replica.state->cure != Cure::kNone;  // An earlier runner left it.
      Lease lease(*this, replica);
      lock.unlock();
      lease.prepare();
    }
  } catch (...) {
    stop();
    throw;
  }
  const std::scoped_lock lock(mutex_);
  stopped_ = false;
}

}  // namespace poprt::runtime::detail
