// Convolution and pooling. The primitives put the channels last; sinkTransposes removes the transpositions that this
// adds around each.
#include <algorithm>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

/// [N, C, spatial...] -> [N, spatial..., C]
Shape channelsLast(const TensorType& type) {
  if (type.rank() < 3) fail("{} has no spatial axes", toString(type));
  Shape permutation = identityPermutation(type.rank());
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

Results convolution(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto withBias = [&](Value sums) {
    return node.optionalInput(2)
               ? graph.apply(Opcode::kAdd, {sums, alongChannels(graph, node.input(2), node.inputType().rank())})
               : sums;
  };
  if (const std::optional<Value> onBytes = convolveDequantized(node)) return withBias(*onBytes);
  if (node.inputType().element == DataType::F64) {
    return withBias(convolveByPatches(node, node.input(), node.input(1), graph.scalarLike(node.input(), 0),
                                      [&](Value left, Value right) { return graph.emit(MatMul(), {left, right}); }));
  }
  return emitConvolution(graph, readConvolution(node, node.inputType(1)), node.input(), node.input(1),
                         node.optionalInput(2));
}

/// With ceil_mode, the last window may hang over the padding, and that overhang joins the padding at the end. It must
/// start before that padding. Without ceil_mode, so may a first window: ONNX Runtime then gives one result, and
/// published models rely on that for small inputs.
Window withOverhang(OnnxNode& node, const Window& declared) {
  const bool roundsUp = node.flag("ceil_mode");
  Window window = declared;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Size inputEnd = window.padBefore.at(axis) + node.inputType().size(axis + 2);
    const Size slack = inputEnd + window.padAfter.at(axis) - window.extent(axis);
    if (slack.isFixed() && slack.number() <= -stride) continue;  // The shape rule refuses it.
    node.graph.requireAtMost(1 - stride, slack, "has a window that is larger than its input");
    const Size lastStart = roundsUp ? ceilDivide(maxOf(slack, 0), stride) * stride : maxOf(slack, 0);
    Size overhang = lastStart - slack;
    if (roundsUp || slack.isFixed()) {
      overhang = overhang * oneIfLess(lastStart, inputEnd);
    } else {
      node.graph.requireAtMost(1, inputEnd, "has an empty input");
    }
    window.padAfter.set(axis, window.padAfter.at(axis) + overhang);
  }
  return window;
}

/// The padding of `counted` is real zeros. The rest of the window's takes no part.
Value pool(Builder& graph, Value x, Reduction reduction, Window window, const std::optional<Window>& counted = {}) {
  const Shape permutation = channelsLast(graph.typeOf(x));
  Sizes before(std::ssize(permutation), 0);
  Sizes after = before;
  for (int64_t axis = 0; counted && axis < window.rank(); ++axis) {
    before.set(axis + 1, counted->padBefore.at(axis));
    after.set(axis + 1, counted->padAfter.at(axis));
    window.padBefore.set(axis, window.padBefore.at(axis) - before.at(axis + 1));
    window.padAfter.set(axis, window.padAfter.at(axis) - after.at(axis + 1));
  }
  const Value input = graph.pad(graph.transpose(x, permutation), before, after, graph.scalarLike(x, 0));
  return graph.transpose(graph.emit(Pool{reduction, window}, {input}), inverted(permutation));
}

Results averagePool(OnnxNode& node) {
  const Window declared = readWindow(node, node.required<Shape>("kernel_shape"));
  return pool(node.graph, node.input(), Reduction::kMean, withOverhang(node, declared),
              node.flag("count_include_pad") ? std::optional(declared) : std::nullopt);
}

/// Where in the flat input each window's first largest element is. The short ramps are added one at a time, since their
/// sum would be folded into a table as large as the result.
Value positionsOfLargest(Builder& graph, Value x, const Window& window, bool columnMajor) {
  const TensorType& type = graph.typeOf(x);
  const int64_t rank = type.rank();
  Shape strides = stridesOf(type.shape);
  for (int64_t axis = 2, stride = 1; columnMajor && axis < rank; stride *= type.dim(axis++)) strides[axis] = stride;

  const Shape permutation = channelsLast(type);
  const Value taps =
      graph.transpose(graph.emit(PoolPositions{window}, {graph.transpose(x, permutation)}), inverted(permutation));
  const Shape& shape = graph.shapeOf(taps);
  Value positions = graph.ramp(rank, 0, shape[0], strides[0]);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t tapsAfter = product(Dimensions(window.size).subspan(axis + 1));
    const Value tap = graph.apply(Opcode::kRemainder, graph.apply(Opcode::kDivide, taps, tapsAfter), window.size[axis]);
    const int64_t stride = strides[axis + 2];
    const Value inWindow =
        graph.apply(Opcode::kMultiply, graph.cast(tap, DataType::S64), window.dilations[axis] * stride);
    const Value origins =
        graph.apply(Opcode::kSubtract, graph.ramp(rank, axis + 2, shape[axis + 2], window.strides[axis] * stride),
                    window.padBefore[axis] * stride);
    positions = graph.apply(Opcode::kAdd, {graph.apply(Opcode::kAdd, {positions, inWindow}), origins});
  }
  return graph.apply(Opcode::kAdd, {positions, graph.ramp(rank, 1, shape[1], strides[1])});
}

Results maxPool(OnnxNode& node) {
  Builder& graph = node.graph;
  const Window window = withOverhang(node, readWindow(node, node.required<Shape>("kernel_shape")));
  const bool columnMajor = node.flag("storage_order");
  const DataType element = node.inputType().element;
  const Value x = graph.cast(node.input(), popef::sizeInBits(element) == 8 ? DataType::F32 : element);
  const Value largest = graph.cast(pool(graph, x, Reduction::kMax, window), element);
  if (node.outputCount == 1) return largest;
  return std::vector{largest, positionsOfLargest(graph, x, window, columnMajor)};
}

/// The p-th root of what `sum` makes of the magnitudes' p-th powers.
Value norm(OnnxNode& node, const std::function<Value(Value)>& sum) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const double p = node.opset < 2 ? node.number("p", 2) : static_cast<double>(node.integer("p", 2));
  const Value powers = graph.apply(Opcode::kPower, graph.apply(Opcode::kAbs, {graph.widened(node.input())}), p);
  return graph.cast(graph.apply(Opcode::kPower, sum(powers), 1 / p), node.inputType().element);
}

Results lpPool(OnnxNode& node) {
  const Window window = withOverhang(node, readWindow(node, node.required<Shape>("kernel_shape")));
  return norm(node, [&](Value x) {
    return node.graph.apply(Opcode::kMultiply, pool(node.graph, x, Reduction::kMean, window, window),
                            product(window.size));
  });
}

Results globalLpPool(OnnxNode& node) {
  const Shape permutation = channelsLast(node.inputType());
  return norm(node, [&](Value x) {
    return node.graph.reduce(x, Reduction::kSum, {permutation.begin() + 1, permutation.end() - 1});
  });
}

Lowering globalPool(Reduction reduction) {
  return [=](OnnxNode& node) {
    const Shape permutation = channelsLast(node.inputType());
    return node.graph.reduce(node.input(), reduction, {permutation.begin() + 1, permutation.end() - 1});
  };
}

}  // namespace

LoweringTable windowOperators() {
  return {
      {"AveragePool", averagePool},
      {"Conv", convolution},
      {"GlobalAveragePool", globalPool(Reduction::kMean)},
      {"GlobalLpPool", globalLpPool},
      {"GlobalMaxPool", globalPool(Reduction::kMax)},
      {"LpPool", lpPool},
      {"MaxPool", maxPool},
  };
}

}  // namespace poprt::compiler::onnx
