#include "poprt/runtime/device_runner.hpp"

#include "poprt/runtime/detail/dispatcher.hpp"
#include "runtime/base/fail.hpp"

namespace poprt::runtime {
namespace {

/// fork() copies a dispatcher without its threads, and with whatever locks they held. Destroying that copy would wait
/// for them for ever, so the child keeps it.
std::shared_ptr<detail::Dispatcher> keptIfInherited(std::shared_ptr<detail::Dispatcher> dispatcher) {
  detail::Dispatcher* const pointer = dispatcher.get();
  auto* owner = new std::shared_ptr(std::move(dispatcher));
  return {pointer, [owner](detail::Dispatcher* ending) {
            if (ending->isInherited()) return;
            ending->retire();
            delete owner;
          }};
}

}  // namespace

DeviceRunner::DeviceRunner(std::string_view kind, std::shared_ptr<detail::Dispatcher> dispatcher)
    : kind_(kind), dispatcher_(keptIfInherited(std::move(dispatcher))) {}

BaseRunner& DeviceRunner::operator=(BaseRunner&& other) {
  auto* runner = dynamic_cast<DeviceRunner*>(&other);
  if (runner == nullptr || runner->kind_ != kind_) fail("only a {0} can be assigned to a {0}", kind_);
  dispatcher_ = std::move(runner->dispatcher_);
  return *this;
}

DeviceRunner& DeviceRunner::operator=(DeviceRunner&& other) noexcept(false) {
  DeviceRunner::operator=(static_cast<BaseRunner&&>(other));
  return *this;
}

void DeviceRunner::execute(InputMemoryView& inputData, OutputMemoryView& outputData) {
  dispatcher().execute(inputData, outputData);
}

void DeviceRunner::execute(const InputMemoryView& inputData, const OutputMemoryView& outputData) {
  dispatcher().execute(inputData, outputData);
}

OutputFutureMemoryView DeviceRunner::executeAsync(InputMemoryView& inputData, OutputMemoryView& outputData) {
  return dispatcher().executeAsync(inputData, outputData);
}

OutputFutureMemoryView DeviceRunner::executeAsync(const InputMemoryView& inputData,
                                                  const OutputMemoryView& outputData) {
  return dispatcher().executeAsync(inputData, outputData);
}

std::vector<InputDesc> DeviceRunner::getExecuteInputs() const { return dispatcher().signature().all().inputs; }

std::vector<OutputDesc> DeviceRunner::getExecuteOutputs() const { return dispatcher().signature().all().outputs; }

RunnerStatistics DeviceRunner::getStatistics() const { return dispatcher().statistics(); }

ReplicaIdToDevice DeviceRunner::getDevices() const { return dispatcher().replicas().devices(); }

void DeviceRunner::resetDevices() { dispatcher().replicas().reset(); }

detail::Dispatcher& DeviceRunner::dispatcher() const { return *sharedDispatcher(); }

const std::shared_ptr<detail::Dispatcher>& DeviceRunner::sharedDispatcher() const {
  if (!dispatcher_) fail("this {} has been moved from", kind_);
  if (dispatcher_->isInherited())
    fail("this {} was made before fork(); make a new one in this process, from the same Executable", kind_);
  return dispatcher_;
}

}  // namespace poprt::runtime
