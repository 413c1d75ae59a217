#include "runtime/cpu/batch_parts.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/base/integers.hpp"
#include "runtime/program/rows.hpp"

namespace poprt::cpu {
namespace {

auto operandsOf(const SizedProgram& sized, int64_t step) {
  return std::views::iota(std::size_t{0}, sized.program().steps[step].operands.size());
}

/// The size of its batch, if the step can go by items and is worth computing so. Otherwise 0.
int64_t batchOf(const SizedProgram& sized, int64_t index) {
  // Each part reads the weights again, which takes enough pixels, or few enough weights, to be worth it.
  constexpr int64_t kLeastPixels = 128;
  constexpr int64_t kMostWeightBytes = int64_t{256} * 1024;
  const program::Step& step = sized.program().steps[index];
  const program::TensorType& result = sized.typeOf(step.result);
  if (result.rank() < 2 || result.dim(0) < 2 || result.count() == 0 || step.guard != program::Guard::kNone) return 0;
  const auto is = [&]<typename... Primitives>() { return (std::holds_alternative<Primitives>(step.primitive) || ...); };
  using namespace program;  // NOLINT(google-build-using-namespace)
  const bool isWorthIt = is.operator()<Convolution>() ? result.countFrom(1) / result.dim(-1) >= kLeastPixels ||
                                                            sized.bytesOf(step.operands[1]) <= kMostWeightBytes
                                                      : is.operator()<Pool, Elementwise, Reduce, Concat, Copy>();
  const auto hasItems = [&](std::size_t operand) { return isPerItem(sized, index, operand); };
  return isWorthIt && std::ranges::any_of(operandsOf(sized, index), hasItems) ? result.dim(0) : 0;
}

/// Whether the step needs all of a tensor that one from `firstWriter` on computes.
bool waitsForWholeBatch(const SizedProgram& sized, int64_t step, int64_t firstWriter) {
  return std::ranges::any_of(operandsOf(sized, step), [&](std::size_t operand) {
    return sized.analysis().lifetimeOf(sized.program().steps[step].operands[operand]).writer >= firstWriter &&
           !isPerItem(sized, step, operand);
  });
}

/// The items of each part, or 0 if parts would gain nothing.
int64_t chooseItems(const SizedProgram& sized, program::Range steps, int64_t batch) {
  constexpr int64_t kCachedBytes = int64_t{1} << 20;
  constexpr int64_t kMostParts = 64;
  constexpr int kLeastConvolutions = 4;
  int64_t itemBytes = 0;
  int convolutions = 0;
  for (const program::Step& step : steps.of(sized.program().steps)) {
    itemBytes = std::max(itemBytes, sized.bytesOf(step.result) / batch);
    convolutions += std::holds_alternative<program::Convolution>(step.primitive) ? 1 : 0;
  }
  if (convolutions < kLeastConvolutions) return 0;
  const int64_t items = std::max(ceilDiv(kCachedBytes, itemBytes), ceilDiv(batch, kMostParts));
  return 2 * items <= batch ? items : 0;
}

}  // namespace

std::vector<SplitSteps> findStepsToSplit(const SizedProgram& sized, program::Range steps) {
  std::vector<SplitSteps> found;
  for (program::Range run{steps.begin, steps.begin}; run.end < steps.end; run.begin = run.end) {
    const int64_t batch = batchOf(sized, run.end++);
    if (batch == 0) continue;
    while (run.end < steps.end && batchOf(sized, run.end) == batch && !waitsForWholeBatch(sized, run.end, run.begin))
      ++run.end;
    if (const int64_t items = chooseItems(sized, run, batch); items > 0) found.push_back({run, batch, items});
  }
  return found;
}

bool isPerItem(const SizedProgram& sized, int64_t step, std::size_t operand) {
  const program::Step& described = sized.program().steps[step];
  const program::TensorType& type = sized.typeOf(described.operands[operand]);
  if (type.rank() == 0 || type.dim(0) != sized.typeOf(described.result).dim(0)) return false;
  const auto* copy = std::get_if<program::Copy>(&sized.stageOf(step).primitive);
  if (copy == nullptr) return axisInResult(sized.program(), described, operand, 0) == 0;
  return copy->view.strides[0] == type.countFrom(1) &&
         program::View(copy->view).slice(0, 0, 1).staysWithin(type.countFrom(1));
}

kernels::Stage stageForItems(const SizedProgram& sized, int64_t step, int64_t items) {
  kernels::Stage stage = sized.stageOf(step);
  if (auto* copy = std::get_if<program::Copy>(&stage.primitive)) copy->view.slice(0, 0, items);
  for (const std::size_t operand : operandsOf(sized, step)) {
    if (isPerItem(sized, step, operand)) stage.operands[operand].shape.set(0, items);
  }
  return stage;
}

}  // namespace poprt::cpu
