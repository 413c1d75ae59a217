#include "runtime/simulator/poplar_memory.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "runtime/simulator/split_step.hpp"

namespace poprt::simulator {
namespace {

/// Cuts a box of this volume out of one of these sides. Its own sides are in proportion to `shape`, as far as they can
/// be: a side that is too short for that is taken whole, and the others grow instead.
std::array<double, 3> boxWithin(const std::array<double, 3>& sides, const std::array<double, 3>& shape, double volume) {
  std::array<int, 3> order = {0, 1, 2};
  std::ranges::sort(order, {}, [&](int axis) { return sides[axis] / shape[axis]; });
  std::array<double, 3> box{};
  double shapeVolume = shape[0] * shape[1] * shape[2];
  for (int axesLeft = 3; const int axis : order) {
    box[axis] = std::min(sides[axis], shape[axis] * std::pow(volume / shapeVolume, 1.0 / axesLeft--));
    volume /= box[axis];
    shapeVolume /= shape[axis];
  }
  return box;
}

}  // namespace

std::optional<int64_t> batchSizeOf(const TilePlan& plan) {
  if (plan.program.modelCount() > 1) return std::nullopt;
  if (plan.options.batchSize > 0) return plan.options.batchSize;
  std::set<int64_t> firstAxes;
  bool hasSamples = false;  // A vector alone is more likely one sample than a batch of numbers.
  for (const TensorIndex input : plan.program.inputs) {
    const TensorType& type = plan.program.tensors[input].type;
    if (type.rank() > 0) firstAxes.insert(type.dim(0));
    hasSamples = hasSamples || (type.rank() > 1 && type.dim(0) > 0);
  }
  return hasSamples && firstAxes.size() == 1 ? std::optional(*firstAxes.begin()) : std::nullopt;
}

PoplarMemory::PoplarMemory(const Chip& chip, const TilePlan& plan, const MemoryMap& memory) : chip_(chip) {
  const auto tiles = static_cast<double>(chip.computeTiles());
  std::vector<std::set<std::string>> distinctSteps(chip.options.numIpus);
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const SplitStep step(chip, plan, index);
    const MemoryMap::Usage& usage = memory.usageByStep()[index];
    StepNeeds& needs = steps_.emplace_back(0, usage.constants / tiles, usage.activations / tiles, 0);
    if (step.scratchBytes(plan.steps[index].split) == 0) continue;
    distinctSteps[plan.ipuOf(index)].insert(step.signature());
    needs.rearranged = step.result.bytes() / tiles;

    const MatrixUnit* unit = matrixUnitOf(chip.target, step.step.primitive, step.operands);
    if (unit == nullptr || step.operands[0].count() == 0) continue;
    const auto* convolution = std::get_if<Convolution>(&step.step.primitive);
    const int64_t taps = convolution != nullptr ? product(convolution->window.size) : 1;
    const int64_t left = step.operands[0].elementSize();
    const int64_t right = step.operands[1].elementSize();
    // The left operand may be regrouped, and float8 weights widened. Both make a copy.
    needs.product = {
        ProductSizes(step.rule, extentsOf(step.rule)), static_cast<double>(unit->regroups() ? 2 * left : left),
        static_cast<double>(taps * (right < left ? right + left : right)),
        static_cast<double>(unit == &chip.target.halfUnitWithFloatPartials ? 4 : step.result.elementSize())};
  }
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const int64_t ipu = plan.ipuOf(index);
    steps_[index].code = memory.codeBytes()[ipu] + std::ssize(distinctSteps[ipu]) * chip.fitted.rearrangementCodeBytes;
  }
  for (int64_t tile = 0; tile < chip.allTiles(); ++tile) {
    if (chip.isIoTile(tile))
      ioTileBytes_ = std::max<double>(ioTileBytes_, memory.tileBytes()[tile] - chip.target.baseBytes);
  }
}

// The fastest split is the one that exchanges least, and what a tile receives is what it must hold. For a given share
// of the multiplications, that is least when its parts of the three matrices take equal bytes.
double PoplarMemory::fastestTemporaries(const Product& product, double batchScale) const {
  const auto& [sizes, leftBytes, rightBytes, resultBytes] = product;
  const bool isBatched = sizes.matrices > 1;
  const std::array<double, 3> whole = {sizes.rows * (isBatched ? 1 : batchScale), static_cast<double>(sizes.depth),
                                       static_cast<double>(sizes.columns)};
  const double matrices = sizes.matrices * (isBatched ? batchScale : 1) / static_cast<double>(chip_.computeTiles());
  const double volume = std::min(matrices, 1.0) * whole[0] * whole[1] * whole[2];
  const auto [rows, depth, columns] = boxWithin(whole, {rightBytes, resultBytes, leftBytes}, volume);
  return chip_.fitted.temporariesFactor * std::max(matrices, 1.0) *
         (rows * depth * leftBytes + depth * columns * rightBytes + rows * columns * resultBytes);
}

PoplarPeak PoplarMemory::peak(const Change& change) const {
  const Target& target = chip_.target;
  const auto [batchScale, byteScale, proportion] = change;
  const double cap =
      proportion.value_or(chip_.options.availableMemoryProportion) * static_cast<double>(target.tileBytes);
  PoplarPeak fullest{.code = static_cast<double>(target.baseBytes),
                     .activations = ioTileBytes_ * batchScale,
                     .isIoTile = ioTileBytes_ > 0};
  for (const auto& [code, constants, activations, rearranged, product] : steps_) {
    const double scale = batchScale * byteScale;
    PoplarPeak here{code, constants * byteScale, activations * scale, rearranged * scale};
    if (product)
      here.temporaries =
          std::min(std::max(here.temporaries, byteScale * fastestTemporaries(*product, batchScale)), cap);
    here.imbalance = (target.fullestTileOverMean - 1) * here.total();
    if (here.total() > fullest.total()) fullest = here;
  }
  return fullest;
}

std::optional<int64_t> PoplarMemory::batchThatFits(int64_t batchSize) const {
  const auto smaller = std::views::iota(int64_t{1}, batchSize);
  const auto firstTooLarge = std::ranges::partition_point(smaller, [&](int64_t batch) {
    return isSafeWith({.batchScale = static_cast<double>(batch) / static_cast<double>(batchSize)});
  });
  return firstTooLarge == smaller.begin() ? std::nullopt : std::optional(firstTooLarge[-1]);
}

std::optional<double> PoplarMemory::proportionThatFits() const {
  // Much below this, the code of the further passes takes what they save.
  constexpr int kLeastTenths = 2;
  for (int tenths = 9; tenths >= kLeastTenths; --tenths) {
    const double proportion = tenths / 10.0;
    if (proportion < chip_.options.availableMemoryProportion && isSafeWith({.proportion = proportion}))
      return proportion;
  }
  return std::nullopt;
}

}  // namespace poprt::simulator
