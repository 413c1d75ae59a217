// Operators whose data decides how many results they give.
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

Value flattened(Builder& graph, Value x) { return graph.reshape(x, {graph.typeOf(x).elements()}); }

/// Where in the flattened mask it is true.
Value truePositionsOf(OnnxNode& node, Value mask) {
  Builder& graph = node.graph;
  mask = flattened(graph, mask);
  const Value total = graph.reduce(graph.cast(mask, DataType::S64), Reduction::kSum, {0});
  const Size count = node.sizesIn(total, "the number of its results depends on data, which").at(0);
  return graph.emit(TruePositions{count}, {mask});
}

/// The coordinate along one axis of positions in a flattened tensor.
Value coordinateOf(Builder& graph, Value positions, const TensorType& type, int64_t axis) {
  if (axis < type.rank() - 1) positions = graph.apply(kDivide, {positions, graph.size(type.elementsFrom(axis + 1))});
  return axis == 0 ? positions : graph.apply(kRemainder, {positions, graph.size(type.size(axis))});
}

// As in ONNX Runtime, a scalar counts as a vector of one.
Results nonZero(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value mask = graph.withRank(graph.cast(node.input(), DataType::BOOL), 1);
  const Value positions = graph.withRank(truePositionsOf(node, mask), 2);
  std::vector<Value> coordinates;
  while (std::ssize(coordinates) < graph.typeOf(mask).rank())
    coordinates.push_back(coordinateOf(graph, positions, graph.typeOf(mask), std::ssize(coordinates)));
  return graph.concat(coordinates, 0);
}

Results compress(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto given = node.attribute<int64_t>("axis");
  const int64_t axis = given ? normalizeAxis(*given, node.inputType().rank()) : 0;
  const Value data = given ? node.input() : flattened(graph, node.input());
  const Value mask = flattened(graph, node.input(1));
  const Size length = minOf(graph.typeOf(mask).size(0), graph.typeOf(data).size(axis));
  return graph.emit(Gather{axis}, {data, truePositionsOf(node, graph.slice(mask, 0, 0, length))});
}

Value sortedPositionsOf(Builder& graph, Value numbers) {
  return graph.emit(SortedPositions(), {graph.reshape(numbers, {graph.typeOf(numbers).size(0), 1})});
}

/// Sorts the slices along the axis, and finds where each run of equal ones starts.
Results unique(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto take = [&](Value data, Value positions) { return graph.emit(Gather{0}, {data, positions}); };
  const auto given = node.attribute<int64_t>("axis");
  const int64_t axis = given ? normalizeAxis(*given, node.inputType().rank()) : 0;
  const Value data = given ? node.input() : flattened(graph, node.input());
  const Value moved = graph.moveAxis(data, axis, 0);
  const Size length = graph.typeOf(moved).size(0);
  const Value rows = graph.reshape(moved, {length, graph.typeOf(moved).elementsFrom(1)});

  const Value order = graph.emit(SortedPositions(), {rows});
  const Value places = graph.ramp(1, 0, length);
  const Value previous = take(order, graph.apply(kSubtract, places, 1));
  const Value differs = graph.apply(kNot, {graph.apply(kEqual, {take(rows, order), take(rows, previous)})});
  const Value anyDiffers =
      graph.cast(graph.reduce(graph.cast(differs, DataType::U8), Reduction::kMax, {1}), DataType::BOOL);
  const Value startsRun = graph.apply(kOr, {flattened(graph, anyDiffers), graph.apply(kEqual, places, 0)});
  const Value starts = truePositionsOf(node, startsRun);
  const Value ends = graph.slice(graph.pad(starts, {0}, {1}, graph.size(length)), 0, 1, graph.typeOf(starts).size(0));

  Value firsts = take(order, starts);
  Value counts = graph.apply(kSubtract, {ends, starts});
  const Value runs = graph.apply(kSubtract, graph.emit(CumulativeSum{0}, {graph.cast(startsRun, DataType::S64)}), 1);
  Value inverse = take(runs, sortedPositionsOf(graph, order));
  if (!node.flag("sorted", true)) {
    const Value byAppearance = sortedPositionsOf(graph, firsts);
    firsts = take(firsts, byAppearance);
    counts = take(counts, byAppearance);
    inverse = take(sortedPositionsOf(graph, byAppearance), inverse);
  }
  return std::vector{graph.emit(Gather{axis}, {data, firsts}), firsts, inverse, counts};
}

Results nonMaxSuppression(OnnxNode& node) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  Value boxes = node.input(0);
  if (node.inputType(0).rank() != 3 || isProvenDifferent(node.inputType(0).size(2), 4))
    fail("the boxes must be [batch, boxes, 4], not {}", toString(node.inputType(0).shape));
  graph.requireEqual(node.inputType(0).size(2), 4, "needs four numbers for each box");
  if (node.flag("center_point_box")) {
    const Value centres = graph.slice(boxes, 2, 0, 2);
    const Value halves = graph.apply(kDivide, graph.slice(boxes, 2, 2, 2), 2);
    boxes = graph.concat({graph.apply(kSubtract, {centres, halves}), graph.apply(kAdd, {centres, halves})}, 2);
  }
  const auto scalar = [&](std::size_t index, DataType element) {
    return node.optionalInput(index) ? graph.reshape(node.input(index), {}) : graph.filled({element}, 0);
  };
  std::vector operands = {boxes, node.input(1), scalar(2, DataType::S64), scalar(3, DataType::F32)};
  if (node.optionalInput(4)) operands.push_back(scalar(4, DataType::F32));
  const Value kept = graph.emit(KeptBoxes(), operands);

  const Value found = truePositionsOf(node, graph.apply(kLess, {graph.indices({}, {-1}), kept}));
  const Value positions = graph.reshape(found, {graph.typeOf(found).size(0), 1});
  return graph.concat(
      {coordinateOf(graph, positions, graph.typeOf(kept), 0), coordinateOf(graph, positions, graph.typeOf(kept), 1),
       graph.emit(Gather{0}, {flattened(graph, kept), positions})},
      1);
}

}  // namespace

LoweringTable selectionOperators() {
  return {{"Compress", compress, kTakesStrings},
          {"NonMaxSuppression", nonMaxSuppression},
          {"NonZero", nonZero},
          {"Unique", unique}};
}

}  // namespace poprt::compiler::onnx
