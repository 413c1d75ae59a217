#include "runtime/device/simulated_device.hpp"

#include <cstdlib>
#include <variant>

#include "runtime/device/cpu_executor.hpp"
#include "runtime/device/tile_executor.hpp"

namespace poprt::device {
namespace {

bool tilesAreAskedFor() {
  const char* setting = std::getenv("POPRT_SIMULATOR");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (!name.empty() && name != "fast" && name != "tiles") fail("POPRT_SIMULATOR must be fast or tiles, not '{}'", name);
  return name == "tiles";
}

class SimulatedDevice final : public model_runtime::Device {
 public:
  void load(std::shared_ptr<const popef::Model> model) override {
    LinkedProgram linked = link(std::move(model));
    const auto plan = linked.program.tilePlan;
    plannedCycles_ = plan ? plan->cycles().total() : 0;
    if (!tilesAreAskedFor()) {
      executor_.emplace<CpuExecutor>(std::move(linked));
    } else if (plan) {
      executor_.emplace<TileExecutor>(std::move(linked));
    } else {
      fail("POPRT_SIMULATOR is tiles, but an archive for the cpu target has no tile plan");
    }
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs) override {
    if (auto* fast = std::get_if<CpuExecutor>(&executor_)) {
      fast->run(inputs, outputs);
      cycles_ += plannedCycles_;
    } else if (auto* tiles = std::get_if<TileExecutor>(&executor_)) {
      cycles_ += tiles->run(inputs, outputs);
    } else {
      fail("no model is loaded on the device");
    }
  }

  int64_t cycleCount() const override { return cycles_; }

 private:
  std::variant<std::monostate, CpuExecutor, TileExecutor> executor_;
  int64_t plannedCycles_ = 0;
  int64_t cycles_ = 0;
};

}  // namespace

std::shared_ptr<model_runtime::Device> makeSimulatedDevice() { return std::make_shared<SimulatedDevice>(); }

}  // namespace poprt::device
