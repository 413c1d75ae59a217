#include "poprt/report/unchecked.hpp"

#include <algorithm>
#include <map>

#include "runtime/simulator/split_step.hpp"

namespace poprt::report {
namespace {

using namespace program;  // NOLINT(google-build-using-namespace)

/// The measured models are ResNet-50 and transformers, so their products are dense and have many rows.
std::optional<std::string> uncheckedProduct(const simulator::SplitStep& step) {
  constexpr int64_t kFewestRows = 32;
  const DataType element = step.operands[0].element;
  if (element != DataType::F32 && element != DataType::F16 && element != kFloat8)
    return "products of integers or doubles";
  const auto* convolution = std::get_if<Convolution>(&step.step.primitive);
  if (convolution != nullptr && convolution->groups > 1) return "grouped convolutions";
  if (simulator::ProductSizes(step.rule, simulator::extentsOf(step.rule)).rows < kFewestRows)
    return "products of few rows";
  return std::nullopt;
}

/// Nothing for the kinds of step that take a notable part of the time of some row in benchmarks/ipu_measurements.csv.
std::optional<std::string> uncheckedKindOf(const simulator::SplitStep& step, Purpose purpose) {
  const Primitive& primitive = step.step.primitive;
  if (purpose == Purpose::kTransfer) return "transfers between IPUs";
  if (epilogueOf(primitive) != nullptr) return uncheckedProduct(step);
  if (const auto* elementwise = std::get_if<Elementwise>(&primitive)) {
    constexpr double kSlowestCheckedRate = 6;  // Past a division come erf, powers and the circular functions.
    const auto slow = std::ranges::find_if(elementwise->expression, [&](const Instruction& instruction) {
      return step.chip.target.rateOf(instruction.opcode).half > kSlowestCheckedRate;
    });
    return slow == elementwise->expression.end() ? std::nullopt : std::optional<std::string>(nameOf(slow->opcode));
  }
  const auto isAnyOf = [&]<typename... Kinds>(const Kinds&... /*kinds*/) {
    return (std::holds_alternative<Kinds>(primitive) || ...);
  };
  if (isAnyOf(Copy(), Reinterpret(), Concat(), Reduce(), Softmax(), LayerNorm())) return std::nullopt;
  return std::string(nameOf(primitive));
}

}  // namespace

Unchecked findUnchecked(const simulator::Chip& chip, const TilePlan& plan) {
  std::map<std::string, double> cyclesByKind;
  double allCycles = 0;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepPlan& planned = plan.steps[index];
    if (planned.servesHost()) continue;
    const auto cycles = static_cast<double>(planned.cycles.total());
    allCycles += cycles;
    if (const auto kind = uncheckedKindOf({chip, plan, index}, planned.purpose); kind && cycles > 0)
      cyclesByKind[*kind] += cycles;
  }
  Unchecked unchecked;
  for (const auto& [kind, cycles] : cyclesByKind) {
    unchecked.share += cycles / allCycles;
    unchecked.operations.push_back(kind);
  }
  std::ranges::stable_sort(unchecked.operations, std::greater(),
                           [&](const std::string& kind) { return cyclesByKind.at(kind); });
  return unchecked;
}

}  // namespace poprt::report
