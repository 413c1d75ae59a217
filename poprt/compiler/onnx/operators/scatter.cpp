// Operators that write elements by position.
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

std::optional<Opcode> readReduction(OnnxNode& node) {
  const std::string name = node.text("reduction", "none");
  const bool bools = node.inputType().element == DataType::BOOL;
  if (name == "none") return std::nullopt;
  if (name == "add" || name == "max") return bools ? kOr : name == "add" ? kAdd : kMax;
  if (name == "mul" || name == "min") return bools ? kAnd : name == "mul" ? kMultiply : kMin;
  fail("unknown reduction '{}'", name);
}

/// Sees the data as rows of the axes from `axis` on.
Value scatterRows(Builder& graph, Value data, int64_t axis, Value rows, Value updates, std::optional<Opcode> combine) {
  const TensorType& type = graph.typeOf(data);
  const Size count = graph.typeOf(rows).elements();
  const Size width = type.elementsFrom(axis);
  return graph.reshape(
      graph.emit(Scatter{combine}, {graph.reshape(data, {type.elementsBefore(axis), width}),
                                    graph.reshape(rows, {count}), graph.reshape(updates, {count, width})}),
      type.shape);
}

Results scatterElements(OnnxNode& node) {
  if (!mayBeEqual(node.inputType(1).shape, node.inputType(2).shape))
    fail("the indices and the updates differ in shape");
  for (int64_t axis = 0; axis < node.inputType(1).rank(); ++axis)
    node.graph.requireEqual(node.inputType(1).size(axis), node.inputType(2).size(axis),
                            "has indices and updates that differ in shape");
  const Value positions = flatPositions(node.graph, node.inputType(), node.input(1), node.axis(0));
  return scatterRows(node.graph, node.input(), node.inputType().rank(), positions, node.input(2), readReduction(node));
}

Results scatterNd(OnnxNode& node) {
  const Value rows = flatRows(node.graph, node.inputType(), node.input(1), 0);
  return scatterRows(node.graph, node.input(), node.inputType(1).dim(-1), rows, node.input(2), readReduction(node));
}

/// Writes new entries into a cache, from each batch row's own position on.
Results tensorScatter(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& cache = node.inputType();
  const int64_t axis = node.axis(-2);
  const std::string mode = node.text("mode", "linear");
  if (mode != "linear" && mode != "circular") fail("unknown mode '{}'", mode);
  if (axis == 0 || node.inputType(1).rank() != cache.rank())
    fail("the update or the axis does not suit {}", toString(cache));
  Shape column(axis + 1, 1);
  column[0] = cache.dim(0);
  const Value starts = node.optionalInput(2) ? graph.reshape(node.input(2), column) : graph.indices({}, {0});
  Value places = graph.apply(kAdd, {starts, graph.ramp(axis + 1, axis, node.inputType(1).dim(axis))});
  if (mode == "circular") places = graph.apply(kRemainder, places, cache.dim(axis));
  const TensorType rows{cache.element, {cache.shape.begin(), cache.shape.begin() + axis + 1}};
  const Shape& written = node.inputType(1).shape;
  return scatterRows(
      graph, node.input(), axis + 1,
      flatPositions(graph, rows, graph.broadcast(places, {written.begin(), written.begin() + axis + 1}), axis),
      node.input(1), std::nullopt);
}

Results maxUnpool(OnnxNode& node) {
  Builder& graph = node.graph;
  const Window window = readWindow(node, node.required<Shape>("kernel_shape"));
  TensorType type = node.inputType();
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    type.shape.set(axis + 2, (type.size(axis + 2) - 1) * window.strides[axis] + window.size[axis] -
                                 window.padBefore.at(axis) - window.padAfter.at(axis));
  }
  const Sizes wanted = node.optionalInput(2) ? node.sizes(2) : type.shape;
  if (wanted.size() != type.shape.size()) fail("output_shape must have {} sizes", type.rank());
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    graph.requireEqual(wanted.at(axis), type.size(axis),
                       formatted("has an output_shape other than {}, which is not supported: ONNX and ONNX Runtime "
                                 "read its indices differently",
                                 toString(type.shape)));
  }
  return scatterRows(graph, graph.filled(type, 0), type.rank(), node.input(1), node.input(), std::nullopt);
}

Results columnsToImage(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const Sizes image = shapeFromInput(node, 1);
  const Sizes block = shapeFromInput(node, 2);
  const int64_t rank = std::ssize(image);
  const Shape pads = node.attribute<Shape>("pads").value_or(Shape(2 * rank));
  if (type.rank() != 3 || std::ssize(pads) != 2 * rank || std::ssize(block) != rank)
    fail("its input, block_shape or pads do not suit the image");
  const Window window{Shape(rank, 1),
                      node.attribute<Shape>("strides").value_or(Shape(rank, 1)),
                      node.attribute<Shape>("dilations").value_or(Shape(rank, 1)),
                      {pads.begin(), pads.begin() + rank},
                      {pads.begin() + rank, pads.end()}};
  window.check();

  // Each element's pixel, as [block..., places of the block...]. One more pixel takes the padding.
  const Size pixels = image.product();
  Value targets = graph.size(0);
  Value isInside = graph.filled({DataType::BOOL}, 1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    graph.requireAtMost(1, block.at(axis), "has an empty block");
    const Size room =
        image.at(axis) + pads[axis] + pads[rank + axis] - (block.at(axis) - 1) * window.dilations[axis] - 1;
    graph.requireAtMost(0, room, "has a block that is larger than the image");
    const Value starts =
        graph.ramp(2 * rank, rank + axis, floorDivide(room, window.strides[axis]) + 1, window.strides[axis]);
    const Value x = graph.apply(kAdd, {graph.ramp(2 * rank, axis, block.at(axis), window.dilations[axis]),
                                       graph.apply(kSubtract, {starts, graph.size(pads[axis])})});
    const Value length = graph.size(image.at(axis));
    isInside = graph.apply(kAnd, {isInside, graph.apply(kAnd, {graph.apply(kLessOrEqual, {graph.size(0), x}),
                                                               graph.apply(kLess, {x, length})})});
    targets = graph.apply(kAdd, {graph.apply(kMultiply, {targets, length}), x});
  }
  targets =
      graph.reshape(graph.apply(kSelect, {isInside, targets, graph.size(pixels)}), {block.product(), type.size(2)});
  Sizes shape = {type.size(0), floorDivide(type.size(1), block.product())};
  const Value updates =
      graph.transpose(graph.reshape(node.input(), {shape.product(), graph.typeOf(targets).elements()}), {1, 0});
  const Value sums =
      scatterRows(graph, graph.filled({type.element, {pixels + 1, shape.product()}}, 0), 1, targets, updates, kAdd);
  shape.append(image);
  return graph.reshape(graph.transpose(graph.slice(sums, 0, 0, pixels), {1, 0}), shape);
}

}  // namespace

LoweringTable scatterOperators() {
  return {
      {"Col2Im", columnsToImage},
      {"MaxUnpool", maxUnpool},
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements, kTakesStrings},
      {"ScatterND", scatterNd, kTakesStrings},
      {"TensorScatter", tensorScatter},
  };
}

}  // namespace poprt::compiler::onnx
