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
    const std::optional<OnnxNode::Attribute> tensor = node.anyAttribute(name);
    if (!tensor) continue;
    const auto* strings = std::get_if<StringArray>(&*tensor);
    return strings != nullptr ? node.provenance.text.add(graph, *strings) : graph.constant(std::get<Constant>(*tensor));
  }
  if (auto value = node.attribute<std::string>("value_string"))
    return node.provenance.text.add(graph, StringArray{{}, {std::move(*value)}});
  if (const auto values = node.attribute<std::vector<std::string>>("value_strings"))
    return node.provenance.text.add(graph, StringArray{{std::ssize(*values)}, *values});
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

/// The number of elements. Between sizes it is an expression, so that it can be proven equal to another.
Size lengthOfRange(OnnxNode& node, Value start, Value limit, Value delta) {
  Builder& graph = node.graph;
  const DataType element = graph.typeOf(start).element;
  if (isIndex(element)) {
    const auto sizeIn = [&](Value value) { return graph.knownSizesIn(value).front(); };
    const std::optional<Size> first = sizeIn(start);
    const std::optional<Size> end = sizeIn(limit);
    const double step = graph.scalarOf(delta).value_or(0);
    if (first && end && step != 0 && std::abs(step) <= kMaxElements) {
      return maxOf(ceilDivide(step > 0 ? *end - *first : *first - *end, static_cast<int64_t>(std::abs(step))), 0);
    }
  }
  // Rounding the distance to float32 could take the count past the limit.
  const DataType exact = isFloat(element) ? DataType::F64 : DataType::S64;
  const Value distance = graph.apply(Opcode::kSubtract, {graph.cast(limit, exact), graph.cast(start, exact)});
  const Value steps = graph.apply(
      Opcode::kCeil,
      {graph.apply(Opcode::kDivide, {graph.cast(distance, DataType::F64), graph.cast(delta, DataType::F64)})});
  const Value isFinite = graph.apply(Opcode::kLess, graph.apply(Opcode::kAbs, {steps}), INFINITY);
  const Value count =
      graph.apply(Opcode::kSelect, {isFinite, graph.apply(Opcode::kMax, steps, 0), graph.scalarLike(steps, INFINITY)});
  return node.sizesIn(graph.cast(count, DataType::S64), "its length").at(0);
}

Results range(OnnxNode& node) {
  Builder& graph = node.graph;
  if (node.integer("stash_type", 1) != 1) fail("only stash_type 1, float32, is supported");
  const auto scalar = [&](std::size_t index) { return graph.widened(graph.reshape(node.input(index), {})); };
  const Value start = scalar(0);
  const Value delta = scalar(2);
  const Size count = lengthOfRange(node, start, scalar(1), delta);
  graph.requireAtMost(count, kMaxElements, formatted("has a range that does not end within {} elements", kMaxElements));
  const Value positions = graph.cast(graph.ramp(1, 0, count), graph.typeOf(start).element);
  return graph.cast(graph.apply(Opcode::kAdd, {start, graph.apply(Opcode::kMultiply, {positions, delta})}),
                    node.inputType().element);
}

}  // namespace

LoweringTable constantOperators() {
  return {
      {"Constant", constant},          {"ConstantOfShape", constantOfShape}, {"Range", range},
      {"Shape", shape, kTakesStrings}, {"Size", size, kTakesStrings},
  };
}

}  // namespace poprt::compiler::onnx
