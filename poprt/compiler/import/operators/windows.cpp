// Convolution and pooling. The primitives put the channels last; sinkTransposes removes the transpositions that this
// adds around each.
#include <algorithm>

#include "poprt/compiler/import/operators/registry.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler {
namespace {

/// [N, C, spatial...] -> [N, spatial..., C]
Shape channelsLast(const TensorType& type) {
  if (type.rank() < 3) fail("{} has no spatial axes", toString(type));
  Shape permutation = identityPermutation(type.rank());
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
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
    const int64_t length = input.dim(axis + 2);
    const int64_t lastStart = (ceilDiv(length, window.strides[axis]) - 1) * window.strides[axis];
    const int64_t total = std::max<int64_t>(0, lastStart + window.extent(axis) - length);
    window.padBefore[axis] = mode == "SAME_UPPER" ? total / 2 : ceilDiv(total, 2);
    window.padAfter[axis] = total - window.padBefore[axis];
  }
  return window;
}

Results convolution(OnnxNode& node) {
  Builder& graph = node.graph;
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

Lowering pool(Reduction reduction) {
  return [=](OnnxNode& node) {
    Builder& graph = node.graph;
    const Shape permutation = channelsLast(node.inputType());
    const Window declared = readWindow(node, node.required<Shape>("kernel_shape"));
    node.integer("storage_order", 0);  // It concerns only the output of indices, which is refused.
    Value input = graph.transpose(node.input(), permutation);
    Window window = declared;

    // Padding that counts is real zeros. The primitive's own padding, which the overhang joins, never counts.
    if (node.flag("count_include_pad")) {
      Shape before(permutation.size());
      Shape after(permutation.size());
      std::ranges::swap_ranges(window.padBefore, std::span(before).subspan(1));
      std::ranges::swap_ranges(window.padAfter, std::span(after).subspan(1));
      input = graph.pad(input, before, after, graph.scalarLike(input, 0));
    }
    if (node.flag("ceil_mode")) {
      for (int64_t axis = 0; axis < window.rank(); ++axis) {
        window.padAfter[axis] += overhang(declared, axis, node.inputType().dim(axis + 2));
      }
    }
    return graph.transpose(graph.emit(Pool{reduction, window}, {input}), inverted(permutation));
  };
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
      {"AveragePool", pool(Reduction::kMean)},
      {"Conv", convolution},
      {"GlobalAveragePool", globalPool(Reduction::kMean)},
      {"GlobalMaxPool", globalPool(Reduction::kMax)},
      {"MaxPool", pool(Reduction::kMax)},
  };
}

}  // namespace poprt::compiler
