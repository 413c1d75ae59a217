#include "runtime/simulator/cycle_model.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "runtime/program/custom_operators.hpp"

namespace poprt::simulator {
namespace {

int64_t wholeCycles(double cycles) { return static_cast<int64_t>(std::ceil(cycles)); }

/// The cycles of all of a primitive's work on the vector unit.
class VectorWork {
 public:
  VectorWork(const Chip& chip, OperandTypes operands, const TensorType& result, bool inHalf)
      : chip_(chip), target_(chip.target), input_(operands[0]), result_(result), inHalf_(inHalf) {}

  double operator()(const Elementwise& elementwise) const {
    double rate = 0;
    for (const Instruction& instruction : elementwise.expression)
      rate += target_.rateOf(instruction.opcode).of(inHalf_);
    return chip_.fitted.inPlaceShare * rate * count();
  }
  double operator()(const Softmax& softmax) const {
    return target_.softmax.of(inHalf_) * (softmax.stable ? 1 : target_.nonStableSoftmaxShare) * count();
  }
  double operator()(const Custom& custom) const { return definitionOf(custom).cyclesPerElement * count(); }
  double operator()(const LayerNorm& /*norm*/) const { return target_.layerNormPasses * additions(); }
  double operator()(const CumulativeSum& /*sum*/) const { return additions(); }
  double operator()(const TopPositions& top) const {  // ASSUMED: a heap, at one addition for each level.
    return target_.rateOf(Opcode::kAdd).single * input_.count() * std::log2(top.count.number() + 1);
  }
  double operator()(const Reduce& /*reduce*/) const { return chip_.reduceCyclesPerByte() * input_.bytes(); }
  double operator()(const Pool& pool) const {
    return target_.multiplyAdd.of(inHalf_) * product(pool.window.size) * count();
  }
  double operator()(const PoolPositions& pool) const {  // ASSUMED: twice the work of finding the largest alone.
    return 2 * (*this)(Pool{Reduction::kMax, pool.window});
  }
  double operator()(const RoiAlign& align) const {  // ASSUMED: a multiply-add for each of a sample's four pixels.
    return target_.multiplyAdd.of(inHalf_) * 4 * align.typicalSamples(input_) * count();
  }
  double operator()(const Fourier& /*fourier*/) const {  // ASSUMED: the textbook's 5 n log2 n operations.
    return 2.5 * std::log2(result_.dim(-2) + 1) * additions();
  }
  // The exchange has done a copy's work.
  double operator()(const Copy& /*copy*/) const { return 0; }
  double operator()(const Reshape& /*reshape*/) const { return 0; }
  double operator()(const auto& /*other*/) const { return result_.bytes() / target_.copyBytesPerCycle; }

 private:
  double count() const { return static_cast<double>(result_.count()); }
  double additions() const { return target_.rateOf(Opcode::kAdd).of(inHalf_) * count(); }

  const Chip& chip_;
  const Target& target_;
  const TensorType& input_;
  const TensorType& result_;
  bool inHalf_;
};

Cycles price(const Chip& chip, const Sync& /*sync*/) { return {.sync = chip.target.syncCycles}; }

/// What the busiest IPU sends to others, or receives from them. A multicast crosses once to each.
int64_t linkBytesOf(const Chip& chip, const Exchange& exchange) {
  if (chip.options.numIpus == 1) return 0;
  std::vector<std::set<int64_t>> listeners;
  for (const std::vector<TileId>& group : exchange.groups) {
    listeners.emplace_back();
    for (const TileId tile : group) listeners.back().insert(chip.ipuOf(tile));
  }
  std::vector<int64_t> sent(chip.options.numIpus);
  std::vector<int64_t> received(chip.options.numIpus);
  for (const Message& message : exchange.messages) {
    for (const int64_t ipu : listeners[message.group]) {
      const int64_t bytes = ipu == chip.ipuOf(message.sender) ? 0 : int64_t{message.runBytes} * message.runs;
      sent[chip.ipuOf(message.sender)] += bytes;
      received[ipu] += bytes;
    }
  }
  return std::max(std::ranges::max(sent), std::ranges::max(received));
}

Cycles price(const Chip& chip, const Exchange& exchange) {
  const Target& target = chip.target;
  std::vector<int64_t> sent(chip.allTiles());
  std::vector<double> regrouped(chip.allTiles());
  std::vector<int64_t> heard(exchange.groups.size());
  for (const Message& message : exchange.messages) {
    const int64_t words = ceilDiv(message.runBytes, target.exchangeWordBytes) * message.runs;
    sent[message.sender] += words;  // Once, however many tiles listen.
    heard[message.group] += words;
    if (message.runs == 1) continue;
    if (message.runBytes < TileMapping::kWordBytes) {
      regrouped[message.sender] += message.runs * chip.fitted.transposeCyclesPerRun;
    } else if (message.runBytes % target.exchangeWordBytes != 0) {
      regrouped[message.sender] += static_cast<double>(message.runs * target.stridedCopyCycles);
    }
  }

  std::vector<int64_t> received(chip.allTiles());
  for (std::size_t group = 0; group < heard.size(); ++group) {
    for (const TileId tile : exchange.groups[group]) {
      const bool paired = std::ranges::binary_search(exchange.groups[group], tile ^ 1);
      received[tile] += ceilDiv(heard[group], paired ? 2 : 1);
    }
  }
  const int64_t busiest = std::max(std::ranges::max(sent), std::ranges::max(received));
  return withLinks(chip,
                   {.exchange = wholeCycles(chip.exchangeCycles(busiest, exchange.isRelayout)),
                    .compute = wholeCycles(std::ranges::max(regrouped))},
                   linkBytesOf(chip, exchange));
}

Cycles price(const Chip& chip, const Compute& compute) {
  double slowest = 0;
  std::unordered_set<const Codelet*> priced;
  for (const Vertex& vertex : compute.vertices) {
    const Codelet& codelet = *vertex.codelet;
    if (!priced.insert(&codelet).second) continue;
    const TilingRule rule = tilingOf(codelet.primitive, codelet.operands);
    slowest = std::max(
        slowest, VertexModel(chip, codelet.primitive, codelet.operands, rule, codelet.ragged).cycles(extentsOf(rule)));
  }
  return {.compute = wholeCycles(slowest)};
}

Cycles price(const Chip& chip, const NativeCompute& compute) {
  std::map<TileId, int64_t> busy;
  int64_t slowest = 0;
  for (const NativeVertex& vertex : compute.vertices)
    slowest = std::max(slowest, busy[vertex.tile] += chip.target.vertexCycles + vertex.cycles);
  return {.compute = slowest};
}

Cycles price(const Chip& chip, const Lookup& lookup) { return lookupCycles(chip, lookup.result.bytes()); }
Cycles price(const Chip& chip, const PrepareLookup& /*setup*/) { return {.compute = chip.target.lookupSetupCycles}; }
// The machine prices a body's instructions as it runs them.
Cycles price(const Chip& /*chip*/, const Repeat& /*repeat*/) { return {}; }
Cycles price(const Chip& /*chip*/, const Show& /*show*/) { return {}; }

}  // namespace

Chip::Chip(const Target& target, const PlanOptions& options)
    : target(target), options(options), fitted(Fitted::with(options.refitted)) {
  check(target, options.numIOTiles);
}

void Chip::check(const Target& target, int64_t ioTiles) {
  if (ioTiles < 0 || ioTiles > target.tiles / 2) {
    fail("numIOTiles (num_io_tiles) must be from 0 to {}, not {}", target.tiles / 2, ioTiles);
  }
}

const MatrixUnit* matrixUnitOf(const Target& target, const Primitive& primitive, OperandTypes operands) {
  const Epilogue* epilogue = epilogueOf(primitive);
  if (epilogue == nullptr) return nullptr;
  if (operands[0].element == kFloat8) return &target.float8Unit;
  // The chip has no integer matrix unit. ASSUMED: other types than float16 cost as float32 does.
  if (operands[0].element != DataType::F16) return &target.floatUnit;
  return epilogue->halfPartials ? &target.halfUnit : &target.halfUnitWithFloatPartials;
}

Shape extentsOf(const TilingRule& rule) {
  Shape extents;
  for (const Loop& loop : rule.loops) extents.push_back(loop.extent);
  return extents;
}

// Poplar lays weights out as it likes, which leaves the products of two activations, such as attention's. [ipu-stack]
// found these copies after the scores of 729 tokens. In float8 they also came before the product with the values: PopRT
// casts attention's operands too, and the cast drops the padding of the softmax's rows.
RaggedRows raggedRowsOf(const Chip& chip, const Primitive& primitive, OperandTypes operands) {
  if (!std::holds_alternative<MatMul>(primitive)) return {};
  const TensorType& right = operands[1];
  if (right.count() == right.dim(-2) * right.dim(-1)) return {};
  const auto isRagged = [&](int64_t length, int64_t elementSize) {
    return length > 1 && length * elementSize % chip.target.exchangeWordBytes != 0;
  };
  return {.left = chip.options.float8Activations && isRagged(right.dim(-2), 1),
          .result = isRagged(right.dim(-1), infer(primitive, operands).elementSize())};
}

ProductSizes::ProductSizes(const TilingRule& rule, Dimensions sizes) {
  for (std::size_t loop = 0; loop < sizes.size(); ++loop) {
    switch (rule.loops[loop].role) {
      case Loop::Role::kOuter: matrices *= sizes[loop]; break;
      case Loop::Role::kRow: rows *= runLength = sizes[loop]; break;
      case Loop::Role::kDepth: depth = sizes[loop]; break;
      case Loop::Role::kColumn: columns = sizes[loop]; break;
    }
  }
}

VertexModel::VertexModel(const Chip& chip, const Primitive& primitive, OperandTypes operands, const TilingRule& rule,
                         RaggedRows ragged)
    : chip_(chip),
      rule_(rule),
      ragged_(ragged),
      unit_(matrixUnitOf(chip.target, primitive, operands)),
      setupCycles_(chip.target.vertexCycles) {
  const TensorType result = infer(primitive, operands);
  inHalf_ = result.element == DataType::F16 || result.element == kFloat8;
  if (unit_ != nullptr) {
    widensWeights_ = operands[1].element == kFloat8 && operands[0].element != kFloat8;
    elementSizes_ = {operands[0].elementSize(), operands[1].elementSize(), result.elementSize()};
    if (const auto* convolution = std::get_if<Convolution>(&primitive)) taps_ = product(convolution->window.size);
    return;
  }

  // Each part of the depth goes through all the indices, or all the boxes.
  if (std::holds_alternative<Gather>(primitive) || std::holds_alternative<RoiAlign>(primitive))
    unpricedLoop_ = rule.depthLoop().value_or(Access::kWhole);
  cyclesPerIteration_ = std::visit(VectorWork(chip, operands, result, inHalf_), primitive);
  if (cyclesPerIteration_ == 0) setupCycles_ = 0;
  // We run these as one vertex. Poplar runs them as reductions and elementwise steps, each in a compute set of its own.
  if (std::holds_alternative<Softmax>(primitive) || std::holds_alternative<LayerNorm>(primitive))
    setupCycles_ += static_cast<double>(chip.target.rowComputeSets - 1) * chip.fitted.computeSetCycles;
  for (int loop = 0; loop < std::ssize(rule.loops); ++loop) {
    if (loop != unpricedLoop_) cyclesPerIteration_ /= std::max<int64_t>(rule.loops[loop].extent, 1);
  }
}

double VertexModel::cycles(Dimensions sizes) const {
  if (unit_ != nullptr) return productCycles(sizes);
  double work = cyclesPerIteration_;
  for (int loop = 0; loop < std::ssize(sizes); ++loop) work *= loop == unpricedLoop_ ? 1 : sizes[loop];
  return setupCycles_ + work;
}

double VertexModel::productCycles(Dimensions sizes) const {
  const Target& target = chip_.target;
  const auto [matrices, rows, runLength, depth, columns] = ProductSizes(rule_, sizes);

  // The workers share one set of weights, and divide the rows among them.
  const int64_t loadCycles = target.weightLoadCycles / (chip_.options.use128BitConvUnitLoad ? 2 : 1);
  const double perLoad = target.channelGroupCycles + loadCycles + unit_->cyclesPerRow * roundUp(rows, target.workers);
  const double loadsOfColumns = matrices * ceilDiv(columns, unit_->outputChannels);
  const double runCycles =
      taps_ == 1 ? 0 : target.outputRunCycles * (roundUp(rows / runLength, target.workers) - target.workers);
  const double sliding = loadsOfColumns * taps_ * ceilDiv(depth, unit_->inputChannels) * (perLoad + runCycles);
  // With few channels it pays to copy the window's positions side by side, and fill the unit with them.
  const double unfoldedBytes = static_cast<double>(matrices * rows) * taps_ * depth * elementSizes_[0];
  const double unfolded = loadsOfColumns * ceilDiv(taps_ * depth, unit_->inputChannels) * perLoad +
                          unfoldedBytes / target.copyBytesPerCycle;

  const int64_t weights = rule_.operands[1].mostElements(sizes);
  const double onMatrixUnit = target.matrixVertexCycles + std::min(sliding, unfolded) + layoutCycles(sizes);
  const double multiplies = static_cast<double>(matrices * rows) * taps_ * depth * columns;
  const double widening = widensWeights_ ? target.vertexCycles + target.rateOf(Opcode::kCast).half * weights : 0;
  return widening + std::min(onMatrixUnit, setupCycles_ + target.multiplyAdd.of(inHalf_) * multiplies);
}

double VertexModel::layoutCycles(Dimensions sizes) const {
  const Target& target = chip_.target;
  const int64_t left = rule_.operands[0].mostElements(sizes);
  const int64_t result = rule_.result.mostElements(sizes);
  const int64_t bytes =
      left * elementSizes_[0] + rule_.operands[1].mostElements(sizes) * elementSizes_[1] + result * elementSizes_[2];
  const int64_t regroupedBytes = unit_->regroups() ? left * elementSizes_[0] : 0;
  const int64_t raggedElements = (ragged_.left ? left : 0) + (ragged_.result ? result : 0);
  return chip_.fitted.layoutCyclesPerByte * bytes + regroupedBytes / target.copyBytesPerCycle +
         static_cast<double>(raggedElements * target.stridedCopyCycles);
}

int64_t VertexModel::grain(int loop) const {
  const Loop::Role role = rule_.loops[loop].role;
  if (unit_ != nullptr && role == Loop::Role::kDepth) return unit_->inputChannels;
  if (unit_ != nullptr && role == Loop::Role::kColumn) return unit_->outputChannels;
  // Along memory, a cut must leave runs that can be sent as they lie.
  const auto runsAlong = [&](const Region& region) {
    return std::ranges::any_of(region.axes, [&](const Access& axis) { return axis.loop == loop && axis.stride == 1; });
  };
  constexpr int64_t kShortestRun = 4;
  return runsAlong(rule_.result) || std::ranges::any_of(rule_.operands, runsAlong) ? kShortestRun : 1;
}

Cycles lookupCycles(const Chip& chip, int64_t bytes) {
  return {.sync = 2 * chip.target.syncCycles, .exchange = ceilDiv(bytes, chip.target.exchangeWordBytes)};
}

Cycles withLinks(const Chip& chip, Cycles onChip, int64_t bytes) {
  if (bytes == 0) return onChip;
  return {onChip.sync + chip.target.linkSyncCycles, std::max(onChip.exchange, wholeCycles(chip.linkCycles(bytes))),
          onChip.compute};
}

Cycles cyclesOf(const Chip& chip, const TileInstruction& instruction) {
  return std::visit([&](const auto& chosen) { return price(chip, chosen); }, instruction);
}

}  // namespace poprt::simulator
