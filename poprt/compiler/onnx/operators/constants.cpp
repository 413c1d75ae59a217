// Operators whose results follow from attributes and shapes alone.
#include <algorithm>
#include <cmath>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

Results constant(OnnxNode& node) {
  Builder& graph = node.graph;
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (auto tensor = node.attribute<Constant>(name)) return graph.constant(std::move(*tensor));
  }
  if (const auto value = node.attribute<float>("value_float")) return graph.filled({DataType::F32}, *value);
  if (const auto value = node.attribute<int64_t>("value_int")) return graph.indices({}, {*value});
  if (const auto values = node.attribute<Shape>("value_ints")) return graph.indices({std::ssize(*values)}, *values);
  if (const auto values = node.attribute<std::vector<float>>("value_floats")) {
    return graph.constant(Constant::of({DataType::F32, {std::ssize(*values)}}, *values));
  }
  node.refuseUnreadAttributes();
  fail("it has no value");
}

Results constantOfShape(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value filler = graph.constant(node.attribute<Constant>("value").value_or(Constant::of({DataType::F32}, {0})));
  return graph.broadcast(graph.reshape(filler, {}), shapeFromInput(node, 0));
}

Results shape(OnnxNode& node) {
  const TensorType& type = node.inputType();
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + type.rank() : axis, 0, type.rank());
  };
  const int64_t start = bound(node.integer("start", 0));
  const int64_t end = std::max(start, bound(node.integer("end", type.rank())));
  return node.graph.sizes({DataType::S64, {end - start}}, type.shape.part(start, end));
}

Results size(OnnxNode& node) { return node.graph.size(node.inputType().elements()); }

/// Between integers of which one is an open size.
Value openRange(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto scalar = [&](std::size_t index) { return graph.reshape(node.input(index), {}); };
  const Value start = scalar(0);
  const Value delta = scalar(2);
  const int64_t step = node.integers(2).at(0);
  if (step == 0 || step == INT64_MIN) fail("the range does not end within {} elements", kMaxElements);
  if (!node.inputType(1).hasOneElement()) fail("the limit must be one number");
  const Size distance = node.sizes(1).at(0) - node.sizes(0).at(0);
  const Size count = maxOf(ceilDivide(step > 0 ? distance : -distance, std::abs(step)), 0);
  const Value positions = graph.cast(graph.ramp(1, 0, count), node.inputType().element);
  return graph.apply(Opcode::kAdd, {start, graph.apply(Opcode::kMultiply, {positions, delta})});
}

Results range(OnnxNode& node) {
  Builder& graph = node.graph;
  if (node.integer("stash_type", 1) != 1) fail("only stash_type 1, float32, is supported");
  if (graph[node.input(0)].as<SizeValues>() != nullptr || graph[node.input(1)].as<SizeValues>() != nullptr)
    return openRange(node);
  const auto scalar = [&](std::size_t index) {
    return graph.widened(graph.reshape(graph.constant(node.constantInput(index)), {}));
  };
  const Value start = scalar(0);
  const Value delta = scalar(2);
  // Rounding the distance to float32 could take the count past the limit.
  const DataType exact = isFloat(graph.typeOf(start).element) ? DataType::F64 : DataType::S64;
  const Value distance = graph.apply(Opcode::kSubtract, {graph.cast(scalar(1), exact), graph.cast(start, exact)});
  const double steps = std::ceil(graph.scalarOf(distance).value_or(0) / graph.scalarOf(delta).value_or(0));
  if (!(steps <= kMaxElements) || std::isinf(steps)) fail("the range does not end within {} elements", kMaxElements);

  const auto count = static_cast<int64_t>(std::max(steps, 0.0));
  const Value positions = graph.cast(graph.ramp(1, 0, count), graph.typeOf(start).element);
  return graph.cast(graph.apply(Opcode::kAdd, {start, graph.apply(Opcode::kMultiply, {positions, delta})}),
                    node.inputType().element);
}

}  // namespace

LoweringTable constantOperators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constantOfShape}, {"Range", range}, {"Shape", shape}, {"Size", size},
  };
}

}  // namespace poprt::compiler::onnx
