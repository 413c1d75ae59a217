#include "poprt/report/advice.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/simulator/split_step.hpp"

namespace poprt::report {
namespace {

/// A model that has float16 already keeps its other tensors in float32 on purpose.
bool hasHalves(const program::TilePlan& plan) {
  return std::ranges::any_of(plan.program.tensors, [](const program::Tensor& tensor) {
    return tensor.type.element == program::DataType::F16;
  });
}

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

  /// What these cycles take of the mean IPU's time. With the time that it is idle, the losses then never pass the
  /// whole.
  double secondsOf(double cycles) const { return cycles / chip_.options.numIpus / chip_.target.clockHz; }

  /// Of the products whose left operand has this type, and that run on this matrix unit.
  double computeSecondsOf(const simulator::MatrixUnit& unit, program::DataType element) const {
    const auto counts = [&](std::size_t index) {
      const program::Step& step = plan_.program.steps[index];
      const std::vector<program::TensorType> operands = plan_.program.operandTypes(step);
      return simulator::matrixUnitOf(chip_.target, step.primitive, operands) == &unit && operands[0].element == element;
    };
    return secondsOf(static_cast<double>(plan_.cycles(model_, counts).compute));
  }

  /// Empty if there is no batch, or no room for a larger one.
  std::string largerBatch() const {
    constexpr double kRoomToGrow = 0.25;
    if (report_.margin() < kRoomToGrow) return "";
    if (chip_.options.batchSize > 0)
      return report_.batchSize ? "a larger batch, which poprt tune finds" : "a larger batch";
    return report_.batchSize ? "export the model with a larger batch, or an open one" : "";
  }

  /// I/O tiles take memory from the compute tiles too.
  bool stillFitsWith(int64_t ioTiles) const {
    const double growth = static_cast<double>(chip_.computeTiles()) / static_cast<double>(chip_.target.tiles - ioTiles);
    return report_.poplar.isIoTile || growth * (1 - report_.margin()) <= 1;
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
      if (report_.fitsWithPoplar() && !stillFitsWith(tiles)) cure += ", but only a smaller batch then fits";
    } else if (2 * onLink > time_.input + time_.output) {
      cure = "export the model with smaller inputs and outputs, such as float16 or uint8";
    } else {
      cure = largerBatch();
    }
    add("waiting for host transfers", waiting, cure);
    add("launching", time_.launch, longerStep());
  }

  void addProducts() {
    const simulator::Target& target = chip_.target;
    add("products in float32, at a quarter of float16's rate",
        0.75 * computeSecondsOf(target.floatUnit, program::DataType::F32), hasHalves(plan_) ? "" : "--precision fp16");
    add("float32 partial sums, at half the rate",
        0.5 * computeSecondsOf(target.halfUnitWithFloatPartials, program::DataType::F16),
        "--compiler_options partials_type=half");

    double raggedElements = 0;
    for (auto [index, end] = plan_.program.model(model_).steps; index < end; ++index) {
      const simulator::SplitStep step(chip_, plan_, index);
      raggedElements +=
          (step.ragged.left ? step.operands[0].count() : 0) + (step.ragged.result ? step.result.count() : 0);
    }
    add("regrouping rows that are not whole words",
        secondsOf(raggedElements * target.stridedCopyCycles / chip_.computeTiles()),
        "a number of tokens that is a multiple of 4; if the model fixes it, export it with padding");
  }

  void addExchange() {
    add("exchange and syncs between tiles",
        secondsOf(static_cast<double>(report_.cycles.exchange + report_.cycles.sync)), largerBatch());
  }

  void addIdleIpus() {
    const program::PlanOptions& options = chip_.options;
    const double idle = time_.compute - secondsOf(static_cast<double>(report_.cycles.total()));
    if (!options.enablePipelining)
      return add("IPUs that take turns", idle, "--compiler_options enable_pipelining=1 batches_per_step=128");
    const auto emptyBeats = static_cast<double>(plan_.stageCount(model_) - 1);
    const double filling = time_.compute * emptyBeats / (options.batchesPerStep + emptyBeats);
    add("filling and draining the pipeline", filling, longerStep());
    add("IPUs that wait for the busiest", idle - filling, "");
  }

  std::string longerStep() const {
    return formatted("--compiler_options batches_per_step={}",
                     std::max<int64_t>(128, 8 * chip_.options.batchesPerStep));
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

std::string cureForMemory(const program::TilePlan& plan, const simulator::PoplarMemory& poplar, const Report& report) {
  std::vector<std::string> cures;
  const bool isChosen = plan.options.batchSize > 0;
  if (const auto batch = poplar.batchThatFits(isChosen ? plan.options.batchSize : report.batchSize.value_or(1)))
    cures.push_back(formatted("{} of {}", isChosen ? "a batch" : "an export for a batch", *batch));
  if (!hasHalves(plan) && poplar.fitsInHalf()) cures.emplace_back("--precision fp16");
  if (report.proportionThatFits)
    cures.push_back(formatted("--compiler_options available_memory_proportion={}", *report.proportionThatFits));
  if (!cures.empty()) return join(cures, ", or ");
  if (report.poplar.isIoTile) return "more I/O tiles, or none";
  return report.fusedModels.empty() ? "more IPUs, which poprt tune finds" : "more IPUs, or fewer models";
}

}  // namespace poprt::report
