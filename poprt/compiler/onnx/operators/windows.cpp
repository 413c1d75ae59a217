// Convolution and pooling. The primitives put the channels last; sinkTransposes removes the transpositions that this
// adds around each.
#include <algorithm>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"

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
  const Shape permutation = channelsLast(node.inputType());
  const TensorType& weights = node.inputType(1);
  if (weights.rank() != node.inputType().rank()) fail("weights of {} do not suit the input", toString(weights));
  const Shape size(weights.shape.begin() + 2, weights.shape.end());
  if (node.attribute<Shape>("kernel_shape").value_or(size) != size) fail("kernel_shape is not that of the weights");

  // [O, C, window...] -> [window..., C, O]
  Shape outputsLast = permutation;
  std::ranges::rotate(outputsLast, outputsLast.begin() + 1);
  std::vector operands = {graph.transpose(node.input(), permutation), graph.transpose(node.input(1), outputsLast)};
  Convolution primitive{.window = readWindow(node, size), .groups = node.integer("group", 1)};
  if (const auto bias = node.optionalInput(2)) {
    primitive.epilogue.bias = true;
    operands.push_back(*bias);
  }
  return graph.transpose(graph.emit(primitive, operands), inverted(permutation));
}

/// How far the last window hangs over the padding with ceil_mode. It must start before the padding at the end.
int64_t overhang(const Window& window, int64_t axis, int64_t length) {
  const int64_t slack = window.padBefore[axis] + length + window.padAfter[axis] - window.extent(axis);
  const int64_t lastStart =
      slack > -window.strides[axis] ? roundUp(std::max<int64_t>(slack, 0), window.strides[axis]) : slack;
  return lastStart < window.padBefore[axis] + length ? lastStart - slack : 0;
}

/// With ceil_mode, the overhang joins the padding at the end.
Window withOverhang(OnnxNode& node, const Window& declared) {
  Window window = declared;
  for (int64_t axis = 0, axes = node.flag("ceil_mode") ? window.rank() : 0; axis < axes; ++axis) {
    window.padAfter[axis] += overhang(declared, axis, node.inputType().dim(axis + 2));
  }
  return window;
}

/// The padding of `counted` is real zeros. The rest of the window's takes no part.
Value pool(Builder& graph, Value x, Reduction reduction, Window window, const std::optional<Window>& counted = {}) {
  const Shape permutation = channelsLast(graph.typeOf(x));
  Shape before(permutation.size());
  Shape after(permutation.size());
  for (int64_t axis = 0; counted && axis < window.rank(); ++axis) {
    window.padBefore[axis] -= before[axis + 1] = counted->padBefore[axis];
    window.padAfter[axis] -= after[axis + 1] = counted->padAfter[axis];
  }
  const Value input = graph.pad(graph.transpose(x, permutation), before, after, graph.scalarLike(x, 0));
  return graph.transpose(graph.emit(Pool{reduction, window}, {input}), inverted(permutation));
}

Results averagePool(OnnxNode& node) {
  const Window declared = readWindow(node, node.required<Shape>("kernel_shape"));
  return pool(node.graph, node.input(), Reduction::kMean, withOverhang(node, declared),
              node.flag("count_include_pad") ? std::optional(declared) : std::nullopt);
}

/// Where in the flat input each window's first largest element is.
Value positionsOfLargest(Builder& graph, Value x, const Window& window, bool columnMajor) {
  const TensorType& type = graph.typeOf(x);
  View numbering = View::whole(type.shape);
  for (int64_t axis = 2, stride = 1; columnMajor && axis < type.rank(); stride *= type.dim(axis++))
    numbering.strides[axis] = stride;
  const auto windowsOf = [&](Value values, double filler) {
    const Value patches = patchesOf(graph, values, window, graph.scalarLike(values, filler));
    Shape shape = graph.shapeOf(patches);
    shape.resize(type.rank());
    shape.push_back(product(window.size));
    return graph.reshape(patches, shape);
  };
  const Value best =
      graph.reduce(windowsOf(x, -std::numeric_limits<double>::infinity()), Reduction::kArgMax, {type.rank()});
  const Value positions =
      takeAlongAxis(graph, windowsOf(graph.view(graph.ramp(1, 0, type.count()), numbering), -1), best, type.rank());
  return graph.moveAxis(graph.reshape(positions, {graph.shapeOf(best).begin(), graph.shapeOf(best).end() - 1}),
                        type.rank() - 1, 1);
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
