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

/// A negative width crops.
Value padAxis(Builder& graph, Value x, int64_t axis, const Size& before, const Size& after) {
  std::array<Sizes, 2> widths;
  widths.fill(Sizes(graph.typeOf(x).rank(), 0));
  widths[0].set(axis, maxOf(before, 0));
  widths[1].set(axis, maxOf(after, 0));
  const Size size = graph.typeOf(x).size(axis) + before + after;
  graph.requireAtMost(0, size, formatted("has pads that remove more than axis {} has", axis));
  return graph.slice(graph.pad(x, widths[0], widths[1], graph.scalarLike(x, 0)), axis, widths[0].at(axis) - before,
                     maxOf(size, 0));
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
  Sizes shape = graph.shapeOf(x);
  Sizes split = shape;
  split.set(-1, groups);
  split.append(phases);
  split.push_back(channels);
  Shape order = {0};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
    shape.set(1 + axis, shape.at(1 + axis) * phases[axis]);
  }
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  shape.set(-1, groups * channels);
  return graph.reshape(graph.transpose(graph.reshape(x, split), order), shape);
}

Results transposedConvolution(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& weights = node.inputType(1);
  if (node.inputType().rank() < 3 || weights.rank() < 3) fail("its input and its weights need spatial axes");
  const Value x = withSizeOf(graph, node.input(), 1, weights.size(0));
  const TensorType& input = graph.typeOf(x);
  const int64_t groups = node.integer("group", 1);
  if (weights.rank() != input.rank() || weights.dim(0) != input.dim(1) || groups < 1 || input.dim(1) % groups != 0) {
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
  const Value phases = graph.emit(Convolution{ordinary, groups}, {graph.moveAxis(x, 1, rank + 1), filters});
  Value result = interleave(graph, phases, window.strides, groups, weights.dim(1));

  for (int64_t axis = 0; axis < rank; ++axis) {
    const Size given = input.size(axis + 2);
    const Size full = (given - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
    Size before = window.padBefore.at(axis);
    Size length = full - before - window.padAfter.at(axis);
    if (!wanted.empty() || mode.starts_with("SAME")) {
      length = wanted.empty() ? given * window.strides[axis] : wanted[wanted.size() - rank + axis];
      const Size total = maxOf(full - length, 0);
      before = mode == "SAME_UPPER" ? floorDivide(total, 2) : ceilDivide(total, 2);
    }
    result = padAxis(graph, result, axis + 1, -before, before + length - graph.typeOf(result).size(axis + 1));
  }
  if (const auto bias = node.optionalInput(2))
    result = graph.apply(kAdd, {result, graph.reshape(*bias, {groups * weights.dim(1)})});
  return graph.moveAxis(result, rank + 1, 1);
}

}  // namespace

LoweringTable transposedWindowOperators() { return {{"ConvTranspose", transposedConvolution}}; }

}  // namespace poprt::compiler::onnx
