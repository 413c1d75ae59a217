#include "runtime/device/simulated_device.hpp"

#include <cstdlib>
#include <optional>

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
  SimulatedDevice(const sim::Target& target, int64_t numIpus) : target_(target), numIpus_(numIpus) {}

  std::string ipuVersion() const override { return std::string(target_.name); }
  int64_t numIpus() const override { return numIpus_; }

  void load(std::shared_ptr<const popef::Model> model) override {
    unload();
    LinkedProgram linked = link(std::move(model));
    const auto plan = linked.program.tilePlan;
    if (!tilesAreAskedFor()) {
      fast_.emplace(std::move(linked));
    } else if (plan) {
      tiles_.emplace(std::move(linked));
    } else {
      fail("POPRT_SIMULATOR is tiles, but an archive for the cpu target has no tile plan");
    }
  }

  void unload() noexcept override {
    fast_.reset();
    tiles_.reset();
  }

  void run(const model_runtime::Batch& batch) override {
    if (fast_) {
      fast_->run(batch);
      cycles_ += fast_->plannedCycles(batch.model);
    } else if (tiles_) {
      cycles_ += tiles_->run(batch);
    } else {
      fail("no model is loaded on the device");
    }
  }

  void reset() override { unload(); }
  int64_t cycleCount() const override { return cycles_; }

 private:
  const sim::Target& target_;
  int64_t numIpus_;
  std::optional<CpuExecutor> fast_;
  std::optional<TileExecutor> tiles_;
  int64_t cycles_ = 0;
};

}  // namespace

std::unique_ptr<model_runtime::Device> makeSimulatedDevice(const std::string& ipuVersion, int64_t numIpus) {
  return std::make_unique<SimulatedDevice>(sim::targetNamed(ipuVersion), numIpus);
}

}  // namespace poprt::device
