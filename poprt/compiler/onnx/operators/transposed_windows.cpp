// A transposed convolution of stride s is s ordinary ones, whose outputs take turns:
//
//   result[j * s + r] = sum over t of input[j - t] * weights[t * s + r]
//
// They run as one convolution with s times the channels, so no multiplication is spent on an inserted zero.
#include <algorithm>
#include <array>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

Value padAxis(Builder& graph, Value x, int64_t axis, int64_t before, int64_t after) {
  std::array<Shape, 2> widths;
  widths.fill(Shape(graph.typeOf(x).rank()));
  widths[0][axis] = std::max<int64_t>(before, 0);
  widths[1][axis] = std::max<int64_t>(after, 0);
  const int64_t size = graph.typeOf(x).dim(axis) + before + after;
  if (size < 0) fail("the pads remove more than axis {} has", axis);
  return graph.slice(graph.pad(x, widths[0], widths[1], graph.scalarLike(x, 0)), axis, widths[0][axis] - before, size);
}

/// [C, O / groups, window...] -> [taps..., C / groups, groups * phases... * O / groups]
Value splitByPhase(Builder& graph, Value weights, const Window& window, int64_t groups, const Shape& taps) {
  const TensorType type = graph.typeOf(weights);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const TensorType& now = graph.typeOf(weights);
    const Shape around = {now.countBefore(axis + 2), now.dim(axis + 2), 1, now.countFrom(axis + 3)};
    Shape shape = now.shape;
    shape[axis + 2] *= window.dilations[axis];
    weights = graph.reshape(padAxis(graph, graph.reshape(weights, around), 2, 0, window.dilations[axis] - 1), shape);
    weights = padAxis(graph, weights, axis + 2, 0, taps[axis] * window.strides[axis] - shape[axis + 2]);
  }
  Shape split = {groups, type.dim(0) / groups, type.dim(1)};
  Shape order;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    order.push_back(std::ssize(split));
    split.insert(split.end(), {taps[axis], window.strides[axis]});
  }
  order.insert(order.end(), {1, 0});
  for (int64_t axis = 0; axis < window.rank(); ++axis) order.push_back(4 + 2 * axis);
  order.push_back(2);
  weights = graph.transpose(graph.reshape(weights, split), order);
  for (int64_t axis = 0; axis < window.rank(); ++axis) weights = graph.reverse(weights, axis);
  Shape shape = taps;
  shape.insert(shape.end(), {type.dim(0) / groups, groups * product(window.strides) * type.dim(1)});
  return graph.reshape(weights, shape);
}

/// [N, spatial..., groups * phases... * channels] -> [N, spatial * phases..., groups * channels]
Value interleave(Builder& graph, Value x, const Shape& phases, int64_t groups, int64_t channels) {
  const int64_t rank = std::ssize(phases);
  Shape shape = graph.shapeOf(x);
  Shape split = shape;
  split.back() = groups;
  split.insert(split.end(), phases.begin(), phases.end());
  split.push_back(channels);
  Shape order = {0};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
    shape[1 + axis] *= phases[axis];
  }
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  shape.back() = groups * channels;
  return graph.reshape(graph.transpose(graph.reshape(x, split), order), shape);
}

Results transposedConvolution(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& input = node.inputType();
  const TensorType& weights = node.inputType(1);
  const int64_t groups = node.integer("group", 1);
  if (input.rank() < 3 || weights.rank() != input.rank() || weights.dim(0) != input.dim(1) || groups < 1 ||
      input.dim(1) % groups != 0) {
    fail("weights of {} in {} groups do not suit {}", toString(weights), groups, toString(input));
  }
  const Shape size(weights.shape.begin() + 2, weights.shape.end());
  if (node.attribute<Shape>("kernel_shape").value_or(size) != size) fail("kernel_shape is not that of the weights");
  const std::string mode = node.text("auto_pad", "NOTSET");  // Here it means otherwise than to readWindow.
  if (mode != "NOTSET" && mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER")
    fail("unknown auto_pad '{}'", mode);
  const Window window = readWindow(node, size);
  const int64_t rank = window.rank();
  const Shape extra = node.attribute<Shape>("output_padding").value_or(Shape(rank));
  const Shape wanted = node.attribute<Shape>("output_shape").value_or(Shape());
  checkShape(extra);
  checkShape(wanted);
  if (std::ssize(extra) != rank || (!wanted.empty() && std::ssize(wanted) < rank))
    fail("output_padding or output_shape has the wrong rank");

  Window ordinary{{}, Shape(rank, 1), Shape(rank, 1)};
  for (int64_t axis = 0; axis < rank; ++axis) {
    ordinary.size.push_back(ceilDiv(window.extent(axis), window.strides[axis]));
    ordinary.padBefore.push_back(ordinary.size.back() - 1);
  }
  ordinary.padAfter = ordinary.padBefore;
  const Value filters = splitByPhase(graph, node.input(1), window, groups, ordinary.size);
  const Value phases = graph.emit(Convolution{ordinary, groups}, {graph.moveAxis(node.input(), 1, rank + 1), filters});
  Value result = interleave(graph, phases, window.strides, groups, weights.dim(1));

  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t full = (input.dim(axis + 2) - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
    int64_t before = window.padBefore[axis];
    int64_t length = full - before - window.padAfter[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      length = wanted.empty() ? input.dim(axis + 2) * window.strides[axis] : wanted[wanted.size() - rank + axis];
      const int64_t total = std::max<int64_t>(full - length, 0);
      before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    result = padAxis(graph, result, axis + 1, -before, before + length - graph.typeOf(result).dim(axis + 1));
  }
  if (const auto bias = node.optionalInput(2))
    result = graph.apply(kAdd, {result, graph.reshape(*bias, {groups * weights.dim(1)})});
  return graph.moveAxis(result, rank + 1, 1);
}

}  // namespace

LoweringTable transposedWindowOperators() { return {{"ConvTranspose", transposedConvolution}}; }

}  // namespace poprt::compiler::onnx
