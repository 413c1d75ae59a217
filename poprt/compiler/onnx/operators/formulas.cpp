#include "poprt/compiler/onnx/operators/formulas.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "poprt/compiler/ir/patches.hpp"
#include "runtime/base/integers.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// Checks each index against its own axis, since a flattened one could be wrong and still in range.
Value offsetsOf(Builder& graph, Value indices, const Size& size, const Size& stride) {
  if (!isIndex(graph.typeOf(indices).element))
    fail("indices must be integers, not {}", toString(graph.typeOf(indices)));
  const Value wrapped = graph.apply(kWrapIndex, {graph.cast(indices, DataType::S64), graph.size(size)});
  return graph.apply(kMultiply, {wrapped, graph.size(stride)});
}

}  // namespace

Value flatPositions(Builder& graph, const TensorType& data, Value indices, int64_t axis) {
  const Sizes& shape = graph.shapeOf(indices);
  const Sizes strides = stridesOf(data.shape);
  Value positions = offsetsOf(graph, indices, data.size(axis), strides.at(axis));
  for (int64_t other = 0; other < data.rank(); ++other) {
    if (std::ssize(shape) != data.rank() || (other != axis && isProvenLess(data.size(other), shape.at(other)))) {
      fail("indices of {} do not suit {}", toString(shape), toString(data));
    }
    if (other == axis) continue;
    graph.requireAtMost(shape.at(other), data.size(other), "has indices that are larger than its data");
    positions = graph.apply(kAdd, {positions, graph.ramp(data.rank(), other, shape.at(other), strides.at(other))});
  }
  return positions;
}

Value takeAlongAxis(Builder& graph, Value data, Value indices, int64_t axis) {
  const Value positions = flatPositions(graph, graph.typeOf(data), indices, axis);
  return graph.emit(Gather{0}, {graph.reshape(data, {graph.typeOf(data).elements()}), positions});
}

Value flatRows(Builder& graph, const TensorType& data, Value tuples, int64_t batchAxes) {
  const TensorType& indices = graph.typeOf(tuples);
  if (batchAxes < 0 || batchAxes >= indices.rank() || indices.dim(-1) < 1 ||
      batchAxes + indices.dim(-1) > data.rank() ||
      !mayBeEqual(data.shape.part(0, batchAxes), indices.shape.part(0, batchAxes))) {
    fail("indices of {} with {} batch axes do not suit {}", toString(indices.shape), batchAxes, toString(data));
  }
  const int64_t flattened = batchAxes + indices.dim(-1);
  const Sizes strides = stridesOf(data.shape.part(0, flattened));
  const Sizes lookups = indices.shape.part(0, indices.rank() - 1);
  Value rows = graph.indices({}, {0});
  for (int64_t axis = 0; axis < batchAxes; ++axis) {
    graph.requireEqual(data.size(axis), indices.size(axis), "has indices and data that differ on a batch axis");
    rows = graph.apply(kAdd, {rows, graph.ramp(std::ssize(lookups), axis, data.size(axis), strides.at(axis))});
  }
  for (int64_t axis = batchAxes; axis < flattened; ++axis) {
    const Value coordinate = graph.reshape(graph.slice(tuples, indices.rank() - 1, axis - batchAxes, 1), lookups);
    rows = graph.apply(kAdd, {rows, offsetsOf(graph, coordinate, data.size(axis), strides.at(axis))});
  }
  return rows;
}

Sizes shapeFromInput(OnnxNode& node, std::size_t index) {
  Sizes shape = node.sizes(index);
  checkSizes(shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    node.graph.requireAtMost(0, shape.at(axis), "is given a negative size");
  return shape;
}

Value broadcastWhereOpen(Builder& graph, Value value, const Sizes& shape) {
  Sizes wanted = graph.shapeOf(value);
  for (int64_t axis = -std::min(std::ssize(wanted), std::ssize(shape)); axis < 0; ++axis) {
    const bool isOpen = !wanted.at(axis).isFixed() || !shape.at(axis).isFixed();
    if (isOpen && !isProvenEqual(wanted.at(axis), 1)) wanted.set(axis, shape.at(axis));
  }
  return graph.broadcast(value, wanted);
}

Value withSizeOf(Builder& graph, Value x, int64_t axis, const Size& size) {
  Sizes shape = graph.shapeOf(x);
  if (shape.at(axis).isFixed()) return x;
  graph.requireEqual(shape.at(axis), size, formatted("needs a size of {} on axis {}", toString(size), axis));
  shape.set(axis, size);
  return graph.reshape(x, shape);
}

Value logSoftmaxOf(Builder& graph, Value x) {
  const Shape last = {graph.typeOf(x).rank() - 1};
  const Value shifted = graph.widened(graph.apply(kSubtract, {x, graph.reduce(x, Reduction::kMax, last)}));
  const Value sum = graph.reduce(graph.apply(kExp, {shifted}), Reduction::kSum, last);
  return graph.cast(graph.apply(kSubtract, {shifted, graph.apply(kLog, {sum})}), graph.typeOf(x).element);
}

Value softmaxOf(Builder& graph, Value x) {
  return graph.typeOf(x).element == DataType::F64 ? graph.apply(kExp, {logSoftmaxOf(graph, x)})
                                                  : graph.emit(Softmax(), {x});
}

Value standardize(Builder& graph, Value x, int64_t axis, float epsilon) {
  const TensorType& type = graph.typeOf(x);
  Sizes rows = type.shape.part(0, axis);
  rows.push_back(type.elementsFrom(axis));
  const TensorType row{type.element, {rows.at(-1)}};
  const Value result =
      graph.emit(LayerNorm{epsilon}, {graph.reshape(x, rows), graph.filled(row, 1), graph.filled(row, 0)});
  return graph.reshape(result, type.shape);
}

std::pair<Value, Value> statisticsOf(Builder& graph, Value x, int64_t axis, float epsilon) {
  Shape axes = identityPermutation(graph.typeOf(x).rank());
  axes.erase(axes.begin(), axes.begin() + axis);
  const Value mean = graph.reduce(graph.widened(x), Reduction::kMean, axes);
  const Value centred = graph.apply(kSubtract, {graph.widened(x), mean});
  const Value variance = graph.reduce(graph.apply(kMultiply, {centred, centred}), Reduction::kMean, axes);
  const Value deviation = graph.apply(kSqrt, {graph.apply(kAdd, variance, epsilon)});
  return {mean, graph.apply(kDivide, {graph.scalarLike(mean, 1), deviation})};
}

Value plus(Builder& graph, Value x, std::optional<Value> term) { return term ? graph.apply(kAdd, {x, *term}) : x; }

Value polynomialOf(Builder& graph, Value x, std::initializer_list<double> coefficients) {
  Value sum = graph.scalarLike(x, 0);
  for (const double coefficient : coefficients) sum = graph.apply(kAdd, graph.apply(kMultiply, {sum, x}), coefficient);
  return sum;
}

Value geluByTanh(Builder& graph, Value x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const Value cubic = graph.apply(kAdd, graph.apply(kMultiply, graph.apply(kMultiply, {x, x}), 0.044715), 1);
  const Value twiceU = graph.apply(kMultiply, graph.apply(kMultiply, {x, cubic}), std::sqrt(8 / std::numbers::pi));
  return graph.apply(kMultiply, {x, graph.apply(kSigmoid, {twiceU})});
}

Value saturatingCast(Builder& graph, Value x, DataType element) {
  return graph.cast(graph.clamp(graph.cast(x, DataType::F32), lowestOf(element), largestOf(element)), element);
}

Value multiplyAsNumPy(Builder& graph, Value left, Value right, const std::function<Value(Value, Value)>& multiply) {
  const int64_t leftRank = graph.typeOf(left).rank();
  const int64_t rightRank = graph.typeOf(right).rank();
  if (leftRank == 0 || rightRank == 0) fail("a scalar is not a matrix");
  const Value rightMatrix = rightRank == 1 ? graph.reshape(right, {graph.typeOf(right).size(0), 1}) : right;
  const Value result = multiply(graph.withRank(left, 2), rightMatrix);
  Sizes shape = graph.shapeOf(result);
  if (leftRank == 1) shape.erase(-2);
  if (rightRank == 1) shape.erase(-1);
  return graph.reshape(result, shape);
}

Window readWindow(OnnxNode& node, const Shape& size) {
  const TensorType& input = node.inputType();
  const int64_t rank = std::ssize(size);
  if (rank != input.rank() - 2) fail("a window of {} does not suit {}", toString(size), toString(input));
  const Shape pads = node.attribute<Shape>("pads").value_or(Shape(2 * rank, 0));
  if (std::ssize(pads) != 2 * rank) fail("there must be two pads for each of {} axes", rank);
  Window window{.size = size,
                .strides = node.attribute<Shape>("strides").value_or(Shape(rank, 1)),
                .dilations = node.attribute<Shape>("dilations").value_or(Shape(rank, 1)),
                .padBefore = {pads.begin(), pads.begin() + rank},
                .padAfter = {pads.begin() + rank, pads.end()}};
  window.check();

  const std::string mode = node.text("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) return window;
  if (pads != Shape(2 * rank, 0)) fail("auto_pad and pads cannot be used together");
  if (mode == "VALID") return window;
  if (mode != "SAME_UPPER" && mode != "SAME_LOWER") fail("unknown auto_pad '{}'", mode);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Size length = input.size(axis + 2);
    const Size lastStart = (ceilDivide(length, window.strides[axis]) - 1) * window.strides[axis];
    const Size total = maxOf(0, lastStart + window.extent(axis) - length);
    window.padBefore.set(axis, mode == "SAME_UPPER" ? floorDivide(total, 2) : ceilDivide(total, 2));
    window.padAfter.set(axis, total - window.padBefore.at(axis));
  }
  return window;
}

Convolution readConvolution(OnnxNode& node, const TensorType& weights) {
  if (weights.rank() < 3 || weights.rank() != node.inputType().rank())
    fail("weights of {} do not suit the input", toString(weights));
  const Shape size(weights.shape.begin() + 2, weights.shape.end());
  if (node.attribute<Shape>("kernel_shape").value_or(size) != size) fail("kernel_shape is not that of the weights");
  return {.window = readWindow(node, size), .groups = node.integer("group", 1)};
}

Value withOutputsLast(Builder& graph, Value weights) {
  Shape order = identityPermutation(graph.typeOf(weights).rank());
  std::swap(order[0], order[1]);
  std::ranges::rotate(order, order.begin() + 2);
  return graph.transpose(weights, order);
}

Value emitConvolution(Builder& graph, Convolution primitive, Value x, Value weights, std::optional<Value> bias) {
  const int64_t last = graph.typeOf(x).rank() - 1;
  x = withSizeOf(graph, x, 1, graph.typeOf(weights).size(1) * primitive.groups);
  std::vector operands = {graph.moveAxis(x, 1, last), withOutputsLast(graph, weights)};
  primitive.epilogue.bias = bias.has_value();
  if (bias) operands.push_back(*bias);
  return graph.moveAxis(graph.emit(primitive, operands), last, 1);
}

Value convolveByPatches(OnnxNode& node, Value x, Value weights, Value filler,
                        const std::function<Value(Value, Value)>& multiply) {
  Builder& graph = node.graph;
  const TensorType& type = graph.typeOf(weights);
  const int64_t groups = node.integer("group", 1);
  if (type.rank() < 3 || type.rank() != node.inputType().rank() || groups < 1 || type.dim(0) % groups != 0 ||
      node.inputType().dim(1) % groups != 0 || type.dim(1) != node.inputType().dim(1) / groups) {
    fail("weights of {} in {} groups do not suit the input", toString(type), groups);
  }
  const Shape size(type.shape.begin() + 2, type.shape.end());
  if (node.attribute<Shape>("kernel_shape").value_or(size) != size) fail("kernel_shape is not that of the weights");
  const Value patches = patchesOf(graph, graph.moveAxis(x, 1, type.rank() - 1), readWindow(node, size), filler);
  Sizes shape = graph.shapeOf(patches).part(0, type.rank() - 1);
  const int64_t depth = type.countFrom(1);
  // The channels go last in the depth, as they are in memory, so that patches are copied in long runs.
  Sizes grouped = graph.shapeOf(patches);
  const int64_t groupAxis = type.rank() - 1;
  grouped.set(groupAxis, type.dim(1));
  grouped.insert(groupAxis, groups);
  const Value rows = graph.moveAxis(
      graph.moveAxis(graph.reshape(patches, grouped), groupAxis + 1, std::ssize(grouped) - 1), groupAxis, 0);
  const Value left = graph.reshape(rows, {groups, shape.product(), depth});
  const Value right = graph.transpose(
      graph.reshape(graph.moveAxis(weights, 1, type.rank() - 1), {groups, type.dim(0) / groups, depth}), {0, 2, 1});
  shape.push_back(depth);
  // One group keeps the pixels' axes, so that no reshape stands between the product and what follows.
  const Value sums = groups == 1 ? multiply(graph.reshape(left, shape), graph.reshape(right, {depth, type.dim(0)}))
                                 : graph.transpose(multiply(left, right), {1, 0, 2});
  shape.set(-1, type.dim(0));
  return graph.moveAxis(graph.reshape(sums, shape), type.rank() - 1, 1);
}

Value alongChannels(Builder& graph, Value values, int64_t rank) {
  Shape shape(rank - 1, 1);
  shape[0] = graph.typeOf(values).count();
  return graph.reshape(values, shape);
}

}  // namespace poprt::compiler::onnx
