// Operators that pick elements by position.
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

Results gather(OnnxNode& node) {
  const int64_t axis = node.axis(0);
  // Folding this check finds a bad constant index now, rather than in every request.
  if (node.graph[node.input(1)].constant() != nullptr && !node.graph.isUnderCondition() &&
      node.inputType().size(axis).isFixed()) {
    const Value size = node.graph.scalarLike(node.input(1), node.inputType().dim(axis));
    node.graph[node.graph.apply(kWrapIndex, {node.input(1), size})].constant()->evaluate();
  }
  return node.graph.emit(Gather{axis}, node.inputs());
}

Results trilu(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  if (type.rank() < 2) fail("{} is not a matrix", toString(type));
  const Value diagonal = graph.apply(kSubtract, {graph.ramp(2, 1, type.size(-1)), graph.ramp(2, 0, type.size(-2))});
  const Value limit = graph.reshape(node.optionalInput(1).value_or(graph.indices({}, {0})), {});
  const Value kept = node.flag("upper", true) ? graph.apply(kLessOrEqual, {limit, diagonal})
                                              : graph.apply(kLessOrEqual, {diagonal, limit});
  return graph.apply(kSelect, {kept, node.input(), graph.scalarLike(node.input(), 0)});
}

Results gatherElements(OnnxNode& node) { return takeAlongAxis(node.graph, node.input(0), node.input(1), node.axis(0)); }

Results gatherNd(OnnxNode& node) {
  const TensorType& data = node.inputType();
  const int64_t batchAxes = node.integer("batch_dims", 0);
  const Value rows = flatRows(node.graph, data, node.input(1), batchAxes);
  const int64_t flattened = batchAxes + node.inputType(1).dim(-1);
  Sizes table = data.shape.from(flattened);
  table.insert(0, data.elementsBefore(flattened));
  return node.graph.emit(Gather{0}, {node.graph.reshape(node.input(), table), rows});
}

Results topK(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t axis = node.axis(-1);
  const int64_t last = node.inputType().rank() - 1;
  const Sizes count = node.opset < 10 ? Sizes{node.required<int64_t>("k")} : node.sizes(1);
  if (count.size() != 1) fail("k must be one number");
  node.flag("sorted");  // Without it any order will do.
  const Value top =
      graph.emit(TopPositions{count.at(0), node.flag("largest", true)}, {graph.moveAxis(node.input(), axis, last)});
  const Value positions = graph.moveAxis(top, last, axis);
  return std::vector{takeAlongAxis(graph, node.input(), positions, axis), positions};
}

/// The indices with a new axis, along which they are true at their own position.
Value isAtPosition(Builder& graph, Value indices, int64_t axis, const Size& depth) {
  Sizes shape = graph.shapeOf(indices);
  shape.push_back(1);
  const Value alongAxis = graph.moveAxis(graph.reshape(indices, shape), std::ssize(shape) - 1, axis);
  return graph.apply(kEqual, {alongAxis, graph.ramp(std::ssize(shape), axis, depth)});
}

Results oneHot(OnnxNode& node) {
  Builder& graph = node.graph;
  const Sizes depth = node.sizesIn(graph.cast(node.input(1), DataType::S64), "input 1");
  if (depth.size() != 1 || node.inputType(2).shape != Shape{2}) fail("it takes one depth and two values");
  const int64_t axis = normalizeAxis(node.integer("axis", -1), node.inputType().rank() + 1);
  const Value given = graph.cast(node.input(), DataType::S64);
  const Value indices =
      graph.apply(kSelect, {graph.apply(kLess, given, 0), graph.apply(kAdd, {given, graph.size(depth.at(0))}), given});
  return graph.apply(kSelect, {isAtPosition(graph, indices, axis, depth.at(0)), graph.slice(node.input(2), 0, 1, 1),
                               graph.slice(node.input(2), 0, 0, 1)});
}

Results hardmax(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const int64_t axis = node.axis(node.opset < 13 ? 1 : -1);
  const Size length = node.opset < 13 ? type.elementsFrom(axis) : type.size(axis);
  const Value rows = graph.reshape(
      node.input(), {type.elementsBefore(axis), length, node.opset < 13 ? 1 : type.elementsFrom(axis + 1)});
  const Value isFirstLargest =
      graph.apply(kEqual, {graph.reduce(rows, Reduction::kArgMax, {1}), graph.ramp(3, 1, length)});
  return graph.reshape(graph.cast(isFirstLargest, type.element), type.shape);
}

Results eyeLike(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  if (type.rank() != 2) fail("{} is not a matrix", toString(type));
  const Value diagonal = graph.apply(kSubtract, {graph.ramp(2, 1, type.size(1)), graph.ramp(2, 0, type.size(0))});
  return graph.cast(graph.apply(kEqual, {diagonal, graph.indices({}, {node.integer("k", 0)})}),
                    elementTypeOf(node.integer("dtype", static_cast<int>(type.element))));
}

Results reverseSequence(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const Shape axes = normalizeAxes({node.integer("batch_axis", 1), node.integer("time_axis", 0)}, type.rank());
  Sizes column(type.rank(), 1);
  column.set(axes[0], type.size(axes[0]));
  const Value lengths = graph.reshape(node.input(1), column);
  const Value times = graph.ramp(type.rank(), axes[1], type.size(axes[1]));
  const Value mirrored = graph.apply(kSubtract, graph.apply(kSubtract, {lengths, times}), 1);
  const Value sources = graph.apply(kSelect, {graph.apply(kLess, {times, lengths}), mirrored, times});
  return takeAlongAxis(graph, node.input(), graph.broadcast(sources, type.shape), axes[1]);
}

}  // namespace

LoweringTable indexingOperators() {
  return {
      {"EyeLike", eyeLike, {.handlesBfloat16 = true}},
      {"Gather", gather, kTakesStrings},
      {"GatherElements", gatherElements, kTakesStrings},
      {"GatherND", gatherNd, kTakesStrings},
      {"Hardmax", hardmax},
      {"OneHot", oneHot, {.inputWithResultType = 2}},
      {"ReverseSequence", reverseSequence},
      {"TopK", topK},
      {"Trilu", trilu},
  };
}

}  // namespace poprt::compiler::onnx
