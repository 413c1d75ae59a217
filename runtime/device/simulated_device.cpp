#include "runtime/device/simulated_device.hpp"

#include <optional>

#include "runtime/device/cpu_executor.hpp"

namespace poprt::device {
namespace {

class SimulatedDevice final : public model_runtime::Device {
 public:
  void load(std::shared_ptr<const popef::Model> model) override {
    if (model->metadata.ipuVersion() != 0) {
      fail("the archive is for IPU version {}, but this PopRT runs only the cpu target", model->metadata.ipuVersion());
    }
    executor_.emplace(link(std::move(model)));
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs) override {
    if (!executor_) fail("no model is loaded on the device");
    executor_->run(inputs, outputs);
  }

 private:
  std::optional<CpuExecutor> executor_;
};

}  // namespace

std::shared_ptr<model_runtime::Device> makeSimulatedDevice() { return std::make_shared<SimulatedDevice>(); }

}  // namespace poprt::device
