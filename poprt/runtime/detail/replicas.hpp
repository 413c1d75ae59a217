#pragma once

#include <condition_variable>
#include <deque>
#include <optional>

#include "poprt/runtime/detail/device_state.hpp"
#include "poprt/runtime/detail/recorder.hpp"
#include "poprt/runtime/device_manager.hpp"

namespace poprt::runtime::detail {

/// A model on its devices: lends them to one thread at a time, and deals with their faults.
class Replicas {
  struct Replica;

 public:
  struct Settings {
    ReplicaIdToDevice devices;
    DeviceWaitConfig wait;
    bool checkWeights = true;
    bool autoReset = false;
    int threads = 0;
    int count = 1;  // Of the devices to attach, if none are given.

    /// The configurations of all runners give these fields the same names.
    static Settings of(const auto& config) {
      return {config.replicaIdToDevice, config.deviceWaitConfig, config.checkPackageHash, config.autoReset,
              config.numThreads};
    }
  };

  /// The sole use of one replica, with the model as it was when the lease began.
  class Lease {
   public:
    Lease(Replicas& owner, Replica& replica) : owner_(&owner), replica_(replica), model_(owner.model_) {}
    Lease(Lease&& other) noexcept
        : owner_(std::exchange(other.owner_, nullptr)), replica_(other.replica_), model_(std::move(other.model_)) {}
    ~Lease();

    /// Resets the device and loads the model, if either is due.
    void prepare();

    void switchTo(std::shared_ptr<const popef::Model> model) {
      model_ = std::move(model);
      prepare();
    }

    /// `fill` is the share of the batch that requests have taken.
    void run(const model_runtime::Batch& batch, double fill);

    /// Whether the device, and not the batch, caused the latest exception.
    bool hasFault() const { return replica_.state->fault != nullptr; }

   private:
    /// Runs `action` within the runner's threads, and records any fault of the device that it throws.
    void callDevice(const auto& action);

    Replicas* owner_;
    Replica& replica_;
    std::shared_ptr<const popef::Model> model_;
  };

  Replicas(std::shared_ptr<const popef::Model> model, const Settings& settings, Recorder& recorder);
  Replicas(const Replicas&) = delete;
  Replicas& operator=(const Replicas&) = delete;

  std::size_t size() const { return replicas_.size(); }
  const ReplicaIdToDevice& devices() const { return devices_; }

  /// Waits its turn for a replica. Throws if they are stopped, or their fault if all have one.
  Lease acquire();

  /// Nothing unless a replica is free and nobody is waiting.
  std::optional<Lease> tryAcquire();

  /// Whether acquire() could succeed.
  bool areUsable() const;

  /// For leases from now on.
  void replaceModel(std::shared_ptr<const popef::Model> model);

  /// Has each device with a fault reset before its next batch. Throws a fault that no reset cures.
  void reset();

  /// Waits for the leases to end, and frees the devices for other runners until start(). One thread calls these.
  void stop();
  void start();

 private:
  /// Keeps every other runner off a device, and unloads it at the end.
  class Claim {
   public:
    explicit Claim(model_runtime::Device& device);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    model_runtime::Device& device_;
  };

  struct Replica {
    std::shared_ptr<DeviceState> state;
    std::optional<Claim> claim;
    std::shared_ptr<const popef::Model> loaded;
    bool resetIsDue = false;
    bool leased = false;

    bool isUsable() const { return claim && (!state->fault || resetIsDue); }
  };

  Replica* findFree();

  Recorder& recorder_;
  const bool autoReset_;
  const int threads_;
  ReplicaIdToDevice devices_;
  std::deque<Replica> replicas_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const popef::Model> model_;
  bool stopped_ = true;
  uint64_t nextTurn_ = 0;  // Threads get replicas in the order in which they asked.
  uint64_t currentTurn_ = 0;
};

}  // namespace poprt::runtime::detail
