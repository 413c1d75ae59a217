#include "runtime/program/primitives.hpp"

#include <algorithm>
#include <array>

#include "runtime/base/integers.hpp"

namespace poprt::program {
namespace {

void expectCount(OperandTypes operands, std::size_t count) {
  if (operands.size() != count) fail("expected {} operands, but got {}", count, operands.size());
}

/// All float32 or all float16, except perhaps for packed weights.
void expectFloats(OperandTypes operands, bool packed = false) {
  for (const TensorType& operand : operands) {
    if (computeType(operand.element) != DataType::F32) {
      fail("only float32, float16 and bfloat16 are supported, not {}", toString(operand));
    }
    const bool mayDiffer = packed && &operand == &operands[1];
    if (operand.element != operands[0].element && !mayDiffer) {
      fail("cannot combine {} with {}", toString(operands[0]), toString(operand));
    }
  }
}

void expectAxis(const TensorType& type, int64_t axis) {
  if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", toString(type), axis);
}

void expectShape(std::string_view role, const TensorType& type, const Sizes& shape) {
  if (!mayBeEqual(type.shape, shape)) fail("the {} must be {}, but is {}", role, toString(shape), toString(type.shape));
}

bool allWithin(Dimensions values, int64_t lowest, int64_t highest) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= lowest && value <= highest; });
}

bool mayBeWithin(const Sizes& values, int64_t lowest, int64_t highest) {
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    if (isProvenLess(values.at(index), lowest) || isProvenLess(highest, values.at(index))) return false;
  }
  return true;
}

void expectProductOperands(const Epilogue& epilogue, OperandTypes operands, int64_t packedColumns) {
  expectCount(operands, 2 + epilogue.operandCount());
  expectFloats(operands, packedColumns != 0);
}

TensorType applyEpilogue(const Epilogue& epilogue, OperandTypes operands, const Sizes& shape) {
  if (epilogue.bias) expectShape("bias", operands[2], {shape.at(-1)});
  if (epilogue.residual) expectShape("residual", operands.back(), shape);
  if (epilogue.activation && !Epilogue::isActivation(*epilogue.activation)) {
    fail("{} is not an activation", nameOf(*epilogue.activation));
  }
  return {operands[0].element, shape};
}

}  // namespace

TensorType Elementwise::infer(OperandTypes operands) const {
  TensorType result{.element = valueTypes(expression, operands).back()};
  for (const TensorType& operand : operands) result.shape = broadcastShapes(result.shape, operand.shape);
  return result;
}

TensorType Reshape::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  checkSizes(shape);
  if (isProvenDifferent(shape.product(), operands[0].elements()))
    fail("cannot reshape {} to {}", toString(operands[0]), toString(shape));
  return {operands[0].element, shape};
}

TensorType Reinterpret::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  const bool makesBools = element == DataType::BOOL && operands[0].element != DataType::BOOL;
  if (popef::sizeInBits(element) != popef::sizeInBits(operands[0].element) || makesBools) {
    fail("cannot read {} as {}", toString(operands[0]), popef::toString(element));
  }
  return {element, operands[0].shape};
}

TensorType Choose::infer(OperandTypes operands) const {
  expectCount(operands, 3);
  if (operands[0].element != DataType::BOOL || operands[0].count() != 1)
    fail("a condition is one bool, not {}", toString(operands[0]));
  if (operands[1] != operands[2]) {
    fail("the result would be {} or {}, depending on data, but shapes must be static", toString(operands[1]),
         toString(operands[2]));
  }
  return operands[1];
}

TensorType Scatter::infer(OperandTypes operands) const {
  expectCount(operands, 3);
  const TensorType& data = operands[0];
  if (data.rank() != 2 || operands[1].element != DataType::S64 || operands[1].rank() != 1 ||
      operands[2].element != data.element || !mayBeEqual(operands[2].shape, {operands[1].size(0), data.size(1)}) ||
      !allWithin(Shape{before, after}, 0, kMaxElements)) {
    fail("cannot update {} with {}", toString(data), toString(operands[2]));
  }
  if (!combine) return data;
  const Expression combining = {{*combine, {0, 1}}};
  if (valueTypes(combining, std::array{data, data}).back() != data.element)
    fail("{} cannot combine updates", nameOf(*combine));
  return data;
}

TensorType TopPositions::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  expectAxis(operands[0], 0);
  if (isProvenLess(count, 0) || isProvenLess(operands[0].size(-1), count))
    fail("cannot take {} of {}", toString(count), toString(operands[0].size(-1)));
  TensorType result{DataType::S64, operands[0].shape};
  result.shape.set(-1, count);
  return result;
}

TensorType TruePositions::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  if (operands[0].element != DataType::BOOL || operands[0].rank() != 1)
    fail("{} is not a list of bools", toString(operands[0]));
  return {DataType::S64, {count}};
}

TensorType SortedPositions::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  if (operands[0].rank() != 2) fail("{} is not a matrix", toString(operands[0]));
  return {DataType::S64, {operands[0].size(0)}};
}

TensorType KeptBoxes::infer(OperandTypes operands) const {
  if (operands.size() != 5) expectCount(operands, 4);
  const TensorType& scores = operands[1];
  if (scores.rank() != 3) fail("the scores must be [batch, classes, boxes], not {}", toString(scores.shape));
  expectShape("boxes", operands[0], {scores.size(0), scores.size(2), 4});
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const TensorType& type = operands[index];
    if (type.element != (index == 2 ? DataType::S64 : DataType::F32) || (index >= 2 && !type.hasOneElement()))
      fail("input {} cannot be {}", index, toString(type));
  }
  return {DataType::S64, scores.shape};
}

TensorType Determinant::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  const TensorType& type = operands[0];
  if (!isFloat(type.element) || type.rank() < 2 || isProvenDifferent(type.size(-1), type.size(-2)))
    fail("{} does not hold square matrices of floats", toString(type));
  return {type.element, type.shape.part(0, type.rank() - 2)};
}

TensorType Noise::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  if (operands[0] != TensorType{DataType::S64}) fail("{} is not a key", toString(operands[0]));
  return {DataType::F32, shape};
}

TensorType Copy::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  checkSizes(view.shape);
  const bool isFixed = view.isFixed() && operands[0].shape.isFixed();
  if (view.strides.size() != view.shape.size() || (isFixed && !view.staysWithin(operands[0].count()))) {
    fail("the view reaches outside {}", toString(operands[0]));
  }
  return {operands[0].element, view.shape};
}

TensorType SizeValues::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  if ((!isIndex(operands[0].element) && operands[0].element != DataType::BOOL) ||
      operands[0].count() != std::ssize(values))
    fail("{} cannot hold the sizes {}", toString(operands[0]), toString(values));
  return operands[0];
}

TensorType Concat::infer(OperandTypes operands) const {
  if (operands.empty()) fail("there is nothing to join");
  expectAxis(operands[0], axis);
  TensorType result = operands[0];
  for (const TensorType& operand : operands.subspan(1)) {
    Sizes expected = result.shape;
    if (operand.rank() == result.rank()) expected.set(axis, operand.size(axis));
    if (operand.element != result.element || !mayBeEqual(operand.shape, expected))
      fail("cannot join {} and {} along axis {}", toString(operands[0]), toString(operand), axis);
    result.shape.set(axis, result.size(axis) + operand.size(axis));
  }
  return result;
}

TensorType Pad::infer(OperandTypes operands) const {
  expectCount(operands, 2);
  TensorType result = operands[0];
  if (operands[1].element != result.element || operands[1].count() != 1) {
    fail("cannot pad {} with {}", toString(result), toString(operands[1]));
  }
  for (const Sizes& widths : {before, after}) {
    if (widths.size() != result.shape.size() || !mayBeWithin(widths, 0, kMaxElements)) {
      fail("cannot pad {} by {}", toString(operands[0]), toString(widths));
    }
    for (int64_t axis = 0; axis < result.rank(); ++axis) result.shape.set(axis, result.size(axis) + widths.at(axis));
  }
  return result;
}

TensorType Gather::infer(OperandTypes operands) const {
  expectCount(operands, 2);
  expectAxis(operands[0], axis);
  if (!allWithin(Shape{before, after}, 0, kMaxElements)) fail("the part does not lie in its axis");
  if (!isIndex(operands[1].element)) fail("indices must be int32 or int64, not {}", toString(operands[1]));
  TensorType result{operands[0].element, operands[0].shape.part(0, axis)};
  result.shape.append(operands[1].shape);
  result.shape.append(operands[0].shape.from(axis + 1));
  return result;
}

TensorType Reduce::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  TensorType result = operands[0];
  expectAxis(result, axis);
  if (axisCount < 1 || axisCount > result.rank() - axis) fail("{} has too few axes", toString(result));
  if (result.element == DataType::BOOL) fail("cannot reduce {}", toString(result));
  if (reduction == Reduction::kMean && !isFloat(result.element)) fail("cannot average {}", toString(result));
  if (reduction == Reduction::kArgMax || reduction == Reduction::kArgMin) {
    if (isProvenEqual(result.shape.part(axis, axis + axisCount).product(), 0)) fail("an empty axis has no extreme");
    result.element = DataType::S64;
  }
  for (int64_t reduced = axis; reduced < axis + axisCount; ++reduced) result.shape.set(reduced, 1);
  return result;
}

TensorType CumulativeSum::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  expectAxis(operands[0], axis);
  if (operands[0].element == DataType::BOOL) fail("cannot sum {}", toString(operands[0]));
  return operands[0];
}

TensorType Softmax::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  expectFloats(operands);
  expectAxis(operands[0], 0);
  return operands[0];
}

TensorType LayerNorm::infer(OperandTypes operands) const {
  expectCount(operands, 3);
  expectFloats(operands);
  expectAxis(operands[0], 0);
  expectShape("scale", operands[1], {operands[0].size(-1)});
  expectShape("bias", operands[2], {operands[0].size(-1)});
  return operands[0];
}

bool Epilogue::isActivation(Opcode opcode) {
  return opcode == Opcode::kGelu || opcode == Opcode::kTanh || opcode == Opcode::kSigmoid;
}

TensorType MatMul::infer(OperandTypes operands) const {
  const bool bytes = operands.size() == 2 && operands[0].element == DataType::U8 && operands[1].element == DataType::S8;
  const bool plain = operands.size() == 2 && computeType(operands[0].element) != DataType::F32 &&
                     operands[0].element == operands[1].element && operands[0].element != DataType::BOOL &&
                     packedColumns == 0;
  if ((!bytes && !plain) || epilogue != Epilogue()) expectProductOperands(epilogue, operands, packedColumns);
  const TensorType& left = operands[0];
  expectAxis(left, 1);
  Sizes right = operands[1].shape;
  if (packedColumns != 0) {
    right = {left.size(-1), packedColumns};
    checkSizes(right);
    if (!bytes && operands[1].rank() == 3 && isProvenDifferent(operands[1].size(1), left.size(-1)))
      fail("cannot multiply {} by weights of {} rows", toString(left.shape), toString(operands[1].size(1)));
    const int64_t panels = ceilDiv(packedColumns, kPanelWidth);
    expectShape("packed matrix", operands[1],
                bytes ? Sizes{panels, ceilDivide(left.size(-1), kQuad), kPanelWidth, kQuad}
                      : Sizes{panels, left.size(-1), kPanelWidth});
  }
  if (right.size() < 2 || isProvenDifferent(right.at(-2), left.size(-1))) {
    fail("cannot multiply {} by {}: the inner sizes differ", toString(left.shape), toString(right));
  }
  Sizes shape = broadcastShapes(left.shape.part(0, left.rank() - 2), right.part(0, std::ssize(right) - 2));
  shape.append({left.size(-2), right.at(-1)});
  return bytes ? TensorType{DataType::S32, shape} : applyEpilogue(epilogue, operands, shape);
}

TensorType Convolution::infer(OperandTypes operands) const {
  expectProductOperands(epilogue, operands, packedColumns);
  const TensorType& weights = operands[1];
  expectAxis(weights, 0);
  Sizes shape = window.slideOver(operands[0], weights.dim(-1));
  const int64_t channels = operands[0].dim(-1);
  if (groups < 1 || channels % groups != 0 || (packedColumns == 0 && shape.back() % groups != 0)) {
    fail("{} input and {} output channels do not split into {} groups", channels, shape.back(), groups);
  }
  Shape plain = window.size;
  plain.push_back(channels / groups);
  if (packedColumns == 0) {
    plain.push_back(shape.back());
    expectShape("weights, as [window..., channels of a group, outputs],", weights, plain);
  } else {
    checkShape(plain);
    checkShape(Shape{groups, packedColumns});
    expectShape("packed weights", weights, {groups, ceilDiv(packedColumns, kPanelWidth), product(plain), kPanelWidth});
    shape.set(-1, groups * packedColumns);
  }
  return applyEpilogue(epilogue, operands, shape);
}

TensorType Pool::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  if (reduction != Reduction::kMax || !isByte(operands[0].element)) expectFloats(operands);
  expectAxis(operands[0], 0);
  if (reduction != Reduction::kMax && reduction != Reduction::kMean) fail("a pool takes the largest or the mean");
  return {operands[0].element, window.slideOver(operands[0], operands[0].size(-1))};
}

TensorType PoolPositions::infer(OperandTypes operands) const {
  const Sizes shape = Pool{Reduction::kMax, window}.infer(operands).shape;
  expectFloats(operands);
  if (product(window.size) > INT32_MAX) fail("a window of {} has too many positions", toString(window.size));
  return {DataType::S32, shape};
}

int64_t RoiAlign::typicalSamples(const TensorType& pixels) const {
  return samples > 0 ? samples * samples : ceilDiv(height.number(), 2 * bins[0]) * ceilDiv(pixels.dim(1), 2 * bins[1]);
}

TensorType RoiAlign::infer(OperandTypes operands) const {
  expectCount(operands, 3);
  expectFloats(operands.first(1));
  const TensorType& pixels = operands[0];
  const Size boxes = operands[2].elements();
  if (pixels.rank() != 3 || isProvenLess(pixels.size(1), 1) || isProvenLess(height, 1) ||
      !allWithin(Shape{before, after}, 0, kMaxElements) ||
      (height.isFixed() && pixels.size(0).isFixed() && (before + pixels.dim(0) + after) % height.number() != 0))
    fail("{} does not hold images of {} rows", toString(pixels), toString(height));
  if (operands[1].element != DataType::F32 || !mayBeEqual(operands[1].shape, {boxes, 4}) ||
      operands[2] != TensorType{DataType::S64, {boxes}})
    fail("the boxes {} do not suit their images' numbers, {}", toString(operands[1]), toString(operands[2]));
  if (bins.size() != 2 || !allWithin(bins, 1, kMaxElements)) fail("a box cannot have {} bins", toString(bins));
  if (samples < 0 || samples > kMaxSamples)
    fail("the sampling ratio must be from 0 to {}, not {}", kMaxSamples, samples);
  return {pixels.element, {boxes, bins[0], bins[1], pixels.size(2)}};
}

TensorType RoiPool::infer(OperandTypes operands) const {
  expectCount(operands, 2);
  expectFloats(operands.first(1));
  if (operands[0].rank() != 4) fail("{} is not an image", toString(operands[0]));
  if (operands[1].element != DataType::S32 || operands[1].rank() != 2 || isProvenDifferent(operands[1].size(1), 5))
    fail("the boxes must be [boxes, 5], not {}", toString(operands[1].shape));
  if (bins.size() != 2 || !allWithin(bins, 1, kMaxElements)) fail("a box cannot have {} bins", toString(bins));
  return {operands[0].element, {operands[1].size(0), bins[0], bins[1], operands[0].size(3)}};
}

std::vector<DataType> Recurrence::valueTypes(int64_t parameters) const {
  if (!allWithin(Shape{gates, leadingGates(), std::ssize(states), parameters + 1}, 1, kMaxValues))
    fail("its cell has too few or too many gates, states or parameters");
  const int64_t operands = 2 * gates + std::ssize(states) + parameters;
  const std::vector<DataType> types = program::valueTypes(cell, std::vector<TensorType>(operands), kMaxValues);
  const auto isFloatResult = [&](int64_t value) {
    return value >= operands && value < std::ssize(types) && types[value] == DataType::F32;
  };
  const auto fitsRegister = [](DataType type) { return type == DataType::F32 || type == DataType::BOOL; };
  if (!std::ranges::all_of(types, fitsRegister) || !std::ranges::all_of(states, isFloatResult) ||
      (gated != 0 && !isFloatResult(gated)))
    fail("its cell must compute float32 states");
  return types;
}

TensorType Recurrence::infer(OperandTypes operands) const {
  expectCount(operands, gated != 0 ? kLastWeights + 1 : kWeights + 1);
  const TensorType& input = operands[kInput];
  const TensorType& parameters = operands[kParameters];
  expectAxis(input, 2);
  expectAxis(parameters, 1);
  valueTypes(parameters.dim(0));
  const Size batch = input.size(1);
  const int64_t hidden = parameters.dim(1);
  expectFloats(std::array{input, operands[kStates], parameters, operands[kWeights], operands.back()});
  expectShape("input", input, {input.size(0), batch, gates * hidden});
  expectShape("states", operands[kStates], {std::ssize(states), batch, hidden});
  expectShape("lengths", operands[kLengths], {batch});
  expectShape("parameters", parameters, {parameters.dim(0), hidden});
  if (operands[kLengths].element != DataType::S32) fail("the lengths must be int32");
  const auto expectWeights = [&](const TensorType& weights, int64_t columns) {
    expectShape("weights", weights,
                packed ? Sizes{ceilDiv(columns, kPanelWidth), hidden, kPanelWidth} : Sizes{hidden, columns});
  };
  expectWeights(operands[kWeights], leadingGates() * hidden);
  if (gated != 0) expectWeights(operands[kLastWeights], hidden);
  return {input.element, {input.size(0) + std::ssize(states), batch, hidden}};
}

TensorType Fourier::infer(OperandTypes operands) const {
  expectCount(operands, 1);
  const TensorType& signals = operands[0];
  if (!isFloat(signals.element) || signals.rank() < 2 || isProvenDifferent(signals.size(-1), 2))
    fail("{} does not hold complex numbers", toString(signals));
  if (isProvenLess(kMaxLength, signals.size(-2)))
    fail("a transform has at most {} points, not {}", kMaxLength, signals.dim(-2));
  return signals;
}

TensorType Attention::infer(OperandTypes operands) const {
  if (operands.size() != 4 && operands.size() != 5) expectCount(operands, 3);
  expectFloats(operands.first(3));
  for (const TensorType& operand : operands) {
    if (operand.rank() != 4) fail("attention takes tensors of rank 4, not {}", toString(operand));
  }
  const TensorType& query = operands[0];
  const Size batch = query.size(0);
  const Size heads = query.size(2);
  const Size keys = operands[1].size(1);
  expectShape("key", operands[1], {batch, keys, heads, query.size(3)});
  expectShape("value", operands[2], {batch, keys, heads, operands[2].size(3)});
  for (const TensorType& mask : operands.subspan(3)) {
    if (mask.element != DataType::F32) expectFloats(std::array{query, mask});
    const Sizes scores = {batch, heads, query.size(1), keys};
    if (!mayBeEqual(broadcastShapes(mask.shape, scores), scores) || isProvenDifferent(mask.size(3), keys)) {
      fail("the mask {} does not suit scores of {}", toString(mask.shape), toString(scores));
    }
  }
  return {operands[0].element, {batch, query.size(1), heads, operands[2].size(3)}};
}

TensorType PackedAttention::infer(OperandTypes operands) const {
  if (operands.size() != 7 && operands.size() != 8) expectCount(operands, 6);
  const int64_t tokens = operands[5].count();
  expectShape("lengths", operands[4], operands[3].shape);
  for (const TensorType& table : operands.subspan(3, 3)) {
    if (table.element != DataType::S32 || table.rank() != 1) fail("{} is not a table of a pack", toString(table));
  }
  checkShape(Shape{longest, longest});
  std::vector<TensorType> ofOneRequest;
  for (const TensorType& operand : operands.first(3)) {
    if (operand.rank() != 3 || operand.dim(0) != tokens) fail("{} does not hold {} tokens", toString(operand), tokens);
    ofOneRequest.push_back({operand.element, {1, longest, operand.dim(1), operand.dim(2)}});
  }
  ofOneRequest.insert(ofOneRequest.end(), operands.begin() + 6, operands.end());
  const TensorType result = each.infer(ofOneRequest);
  return {result.element, {tokens, result.dim(2), result.dim(3)}};
}

std::string_view nameOf(const Primitive& primitive) {
  return std::visit([]<typename P>(const P&) { return P::kName; }, primitive);
}

const Control* controlOf(const Primitive& primitive) {
  return std::visit(
      []<typename P>(const P& chosen) -> const Control* {
        if constexpr (std::derived_from<P, Control>) return &chosen;
        return nullptr;
      },
      primitive);
}

bool movesOnly(const Primitive& primitive) {
  return std::holds_alternative<Reshape>(primitive) || std::holds_alternative<Copy>(primitive) ||
         std::holds_alternative<Concat>(primitive) || std::holds_alternative<Pad>(primitive) ||
         std::holds_alternative<Gather>(primitive) || std::holds_alternative<Choose>(primitive);
}

bool takesAnyType(const Primitive& primitive) {
  const auto isOnStrings = []<typename P>(const P&) { return std::derived_from<P, OnStrings>; };
  return movesOnly(primitive) || std::visit(isOnStrings, primitive) || controlOf(primitive) != nullptr ||
         std::holds_alternative<Elementwise>(primitive) || std::holds_alternative<Reinterpret>(primitive) ||
         std::holds_alternative<Custom>(primitive);
}

Epilogue* epilogueOf(Primitive& primitive) {
  if (auto* matMul = std::get_if<MatMul>(&primitive)) return &matMul->epilogue;
  if (auto* convolution = std::get_if<Convolution>(&primitive)) return &convolution->epilogue;
  return nullptr;
}

const Epilogue* epilogueOf(const Primitive& primitive) { return epilogueOf(const_cast<Primitive&>(primitive)); }

Window* windowOf(Primitive& primitive) {
  if (auto* convolution = std::get_if<Convolution>(&primitive)) return &convolution->window;
  auto* pool = std::get_if<Pool>(&primitive);
  return pool == nullptr ? nullptr : &pool->window;
}

const Window* windowOf(const Primitive& primitive) { return windowOf(const_cast<Primitive&>(primitive)); }

bool isPacked(const Primitive& primitive) {
  if (const auto* matMul = std::get_if<MatMul>(&primitive)) return matMul->packedColumns != 0;
  if (const auto* quantized = std::get_if<QuantizedProduct>(&primitive)) return quantized->packed;
  const auto* convolution = std::get_if<Convolution>(&primitive);
  return convolution != nullptr && convolution->packedColumns != 0;
}

TensorType infer(const Primitive& primitive, OperandTypes operands) {
  std::vector<TensorType> asComputed;
  if (const Epilogue* epilogue = epilogueOf(primitive); epilogue != nullptr && operands.size() >= 2) {
    const DataType left = operands[0].element == kFloat8 ? DataType::F16 : operands[0].element;
    if (operands[1].element == kFloat8 && computeType(left) == DataType::F32) {
      asComputed.assign(operands.begin(), operands.end());
      asComputed[0].element = asComputed[1].element = left;
      operands = asComputed;
    } else if (epilogue->scale != 1) {
      fail("only a product with float8 weights takes a scale");
    }
  }
  if (!takesAnyType(primitive)) {
    for (const TensorType& operand : operands) withStoredType(operand.element, []<typename T>() {});
  }
  TensorType result = std::visit([&](const auto& chosen) { return chosen.infer(operands); }, primitive);
  checkType(result);
  return result;
}

}  // namespace poprt::program
