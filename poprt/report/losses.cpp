#include "poprt/report/losses.hpp"

#include <algorithm>

#include "runtime/simulator/split_step.hpp"

namespace poprt::report {
namespace {

class LossFinder {
 public:
  LossFinder(const simulator::Chip& chip, const program::TilePlan& plan, std::size_t model, const Report& report)
      : chip_(chip), plan_(plan), model_(model), report_(report), time_(report.time) {}

  std::vector<Loss> find() && {
    addHost();
    addProducts();
    addExchange();
    addIdleIpus();
    std::ranges::stable_sort(losses_, std::greater(), &Loss::share);
    return std::move(losses_);
  }

 private:
  void add(std::string cause, double seconds, std::string cure) {
    constexpr double kLeastShare = 0.05;
    if (seconds >= kLeastShare * time_.total)
      losses_.push_back({std::move(cause), seconds / time_.total, std::move(cure)});
  }

  /// The seconds of a batch that this part of the cycles stands for. In a pipeline, the IPUs' cycles overlap.
  double secondsOf(double cycles) const { return time_.compute * cycles / std::max<double>(report_.cycles.total(), 1); }

  /// The compute cycles of the steps that `matches` takes.
  double computeCyclesOf(const auto& matches) const {
    const auto counts = [&](std::size_t step) { return matches(simulator::SplitStep(chip_, plan_, step)); };
    return static_cast<double>(plan_.cycles(model_, counts).compute);
  }

  bool mayGrowBatch() const {
    constexpr double kRoomToGrow = 0.25;
    return report_.margin() >= kRoomToGrow;
  }

  void addHost() {
    constexpr double kLeastGain = 1.05;
    const double waiting = time_.total - time_.launch - time_.compute;
    const auto [tiles, seconds] = simulator::chooseIoTiles(chip_.target, time_, report_.ioTiles);
    const double onLink = time_.hostBytes / chip_.target.hostBytesPerSecond;
    std::string cure;
    if (tiles != report_.ioTiles && time_.total >= kLeastGain * seconds) {
      cure = formatted("--compiler_options num_io_tiles={}, for about {:.1f} times the throughput", tiles,
                       time_.total / seconds);
    } else if (2 * onLink > time_.input + time_.output) {
      cure = "export the model with smaller inputs and outputs, such as float16 or uint8";
    } else if (mayGrowBatch()) {
      cure = "a larger batch, which shares the syncs with the host";
    }
    add("waiting for host transfers", waiting, cure);
    add("launching", time_.launch,
        formatted("--compiler_options batches_per_step={}", 128 * chip_.options.batchesPerStep));
  }

  void addProducts() {
    const simulator::Target& target = chip_.target;
    const auto runsOn = [&](const simulator::MatrixUnit& unit, program::DataType element) {
      return [&, element](const simulator::SplitStep& step) {
        return simulator::matrixUnitOf(target, step.step.primitive, step.operands) == &unit &&
               step.operands[0].element == element;
      };
    };
    // A model that has float16 already keeps its other products in float32 on purpose.
    const bool hasHalves = std::ranges::any_of(plan_.program.tensors, [](const program::Tensor& tensor) {
      return tensor.type.element == program::DataType::F16;
    });
    add("products in float32, at a quarter of float16's rate",
        0.75 * secondsOf(computeCyclesOf(runsOn(target.floatUnit, program::DataType::F32))),
        hasHalves ? "" : "--precision fp16");
    add("float32 partial sums, at half the rate",
        0.5 * secondsOf(computeCyclesOf(runsOn(target.halfUnitWithFloatPartials, program::DataType::F16))),
        "--compiler_options partials_type=half");

    double raggedElements = 0;
    for (auto [index, end] = plan_.program.model(model_).steps; index < end; ++index) {
      const simulator::SplitStep step(chip_, plan_, index);
      raggedElements +=
          (step.ragged.left ? step.operands[0].count() : 0) + (step.ragged.result ? step.result.count() : 0);
    }
    add("regrouping rows that are not whole words",
        secondsOf(raggedElements * target.stridedCopyCycles / chip_.computeTiles()),
        "pad the tokens to a multiple of 4");
  }

  void addExchange() {
    add("exchange and syncs between tiles",
        secondsOf(static_cast<double>(report_.cycles.exchange + report_.cycles.sync)),
        mayGrowBatch() ? "a larger batch, which poprt tune finds" : "");
  }

  void addIdleIpus() {
    const auto ipus = static_cast<double>(chip_.options.numIpus);
    if (chip_.options.enablePipelining) {
      add("IPUs that wait for the busiest", time_.compute - report_.cycles.total() / ipus / chip_.target.clockHz, "");
    } else {
      add("IPUs that take turns", time_.compute * (1 - 1 / ipus),
          "--compiler_options enable_pipelining=1 batches_per_step=128");
    }
  }

  const simulator::Chip& chip_;
  const program::TilePlan& plan_;
  std::size_t model_;
  const Report& report_;
  const simulator::BatchTime& time_;
  std::vector<Loss> losses_;
};

}  // namespace

std::vector<Loss> findLosses(const simulator::Chip& chip, const program::TilePlan& plan, std::size_t model,
                             const Report& report) {
  return LossFinder(chip, plan, model, report).find();
}

}  // namespace poprt::report
