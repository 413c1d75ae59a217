#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/runtime_commons.hpp"
#include "poprt/runtime/statistics.hpp"

namespace poprt::runtime {

namespace detail {
class Dispatcher;
}

/// What ModelRunner, PackRunner and LightRunner have in common. Each can be moved but not copied, and finishes its
/// queued requests before it is destroyed. In the child of a fork(), an inherited runner throws if it is used.
class DeviceRunner : public BaseRunner {
 public:
  /// The other runner must be of the same kind: a PackRunner, for example, cannot be assigned to a ModelRunner.
  BaseRunner& operator=(BaseRunner&& other) override;
  DeviceRunner& operator=(DeviceRunner&& other) noexcept(false);

  void execute(InputMemoryView& inputData, OutputMemoryView& outputData) override;
  OutputFutureMemoryView executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) override;

  /// The same, for maps that are const or temporary.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  void execute(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  OutputFutureMemoryView executeAsync(const InputMemoryView& inputData, const OutputMemoryView& outputData);
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// With the shapes of one batch.
  std::vector<InputDesc> getExecuteInputs() const override;
  std::vector<OutputDesc> getExecuteOutputs() const override;

  RunnerStatistics getStatistics() const override;

  /// Also the one that the runner attached itself.
  ReplicaIdToDevice getDevices() const;

  /// Puts devices back to work after a fault, as autoReset would. Throws a fault that no reset cures.
  void resetDevices();

 protected:
  /// `kind` is a string literal with the name of the runner's class.
  DeviceRunner(std::string_view kind, std::shared_ptr<detail::Dispatcher> dispatcher);
  DeviceRunner(DeviceRunner&&) = default;

  /// Throws if the runner has been moved from, or inherited through fork().
  detail::Dispatcher& dispatcher() const;
  const std::shared_ptr<detail::Dispatcher>& sharedDispatcher() const;

 private:
  std::string_view kind_;
  std::shared_ptr<detail::Dispatcher> dispatcher_;
};

}  // namespace poprt::runtime
