#include "runtime/device/simulated_device.hpp"

#include <cstdlib>
#include <optional>

#include "runtime/base/host_state.hpp"
#include "runtime/cpu/executor.hpp"
#include "runtime/device/linked_program.hpp"
#include "runtime/simulator/executor.hpp"
#include "runtime/simulator/planned_cycles.hpp"

namespace poprt::device {
namespace {

bool tilesAreAskedFor() {
  const char* setting = std::getenv("POPRT_SIMULATOR");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (!name.empty() && name != "fast" && name != "tiles") fail("POPRT_SIMULATOR must be fast or tiles, not '{}'", name);
  return name == "tiles";
}

std::vector<std::string> inputNamesOf(const popef::Metadata& metadata) {
  std::vector<std::string> names;
  for (const popef::Anchor& anchor : metadata.anchors()) {
    if (anchor.type() == popef::TensorType::INPUT && !anchor.isWeight()) names.push_back(anchor.name());
  }
  return names;
}

class SimulatedDevice final : public model_runtime::Device {
 public:
  SimulatedDevice(const simulator::Target& target, int64_t numIpus) : target_(target), numIpus_(numIpus) {}

  std::string ipuVersion() const override { return std::string(target_.name); }
  int64_t numIpus() const override { return numIpus_; }

  void load(std::shared_ptr<const popef::Model> model) override {
    const base::StandardFloatMode mode;
    unload();
    try {
      const LinkedProgram& linked = linked_.emplace(link(std::move(model)));
      if (!tilesAreAskedFor()) {
        fast_.emplace(linked.program, linked.constants, inputNamesOf(linked.model->metadata));
      } else if (linked.program.tilePlan) {
        tiles_.emplace(*linked.program.tilePlan, plainConstantsOf(*linked.model));
      } else {
        fail("POPRT_SIMULATOR is tiles, but an archive for the cpu target has no tile plan");
      }
    } catch (...) {
      unload();
      throw;
    }
  }

  void unload() noexcept override {
    fast_.reset();
    tiles_.reset();
    linked_.reset();
  }

  void run(const model_runtime::Batch& batch) override {
    if (!linked_) fail("no model is loaded on the device");
    const base::StandardFloatMode mode;
    const program::TilePlan* plan = linked_->program.tilePlan.get();
    if (tiles_) {
      cycles_ += tiles_->run(invocationOf(plan->program, batch));
      return;
    }
    // The CPU gives the values, and the plan the cycles.
    fast_->run(invocationOf(linked_->program, batch));
    if (plan != nullptr) cycles_ += simulator::plannedCycles(*plan, batch.model, fast_->branchesTaken());
  }

  void reset() override { unload(); }
  int64_t cycleCount() const override { return cycles_; }

 private:
  const simulator::Target& target_;
  int64_t numIpus_;
  std::optional<LinkedProgram> linked_;  // While there is one, exactly one of the executors runs it.
  std::optional<cpu::Executor> fast_;
  std::optional<simulator::Executor> tiles_;
  int64_t cycles_ = 0;
};

}  // namespace

std::unique_ptr<model_runtime::Device> makeSimulatedDevice(const std::string& ipuVersion, int64_t numIpus) {
  return std::make_unique<SimulatedDevice>(simulator::targetNamed(ipuVersion), numIpus);
}

}  // namespace poprt::device
