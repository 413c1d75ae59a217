// The attention operators that ONNX Runtime's optimiser and quantiser write.
#include <cmath>
#include <limits>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// Whether each query may see each key, in a shape that broadcasts to [batch, heads, queries, keys]. The mask is one of
///
///   [batch]                                   the end of each row's keys
///   [2 * batch]                               the ends, and then the starts
///   [batch, keys] or [batch, queries, keys]   0 for each hidden key
Value visibleKeys(Builder& graph, Value mask, const Size& batch, const Size& queries, const Size& keys) {
  const TensorType& type = graph.typeOf(mask);
  const Value numbers = graph.cast(mask, DataType::S64);
  if ((type.rank() == 2 || type.rank() == 3) && !isProvenDifferent(type.size(0), batch)) {
    graph.requireEqual(type.size(0), batch, "has a mask of another batch size");
    return graph.apply(
        kLess, {graph.indices({}, {0}), graph.reshape(numbers, {batch, 1, type.rank() == 3 ? queries : 1, keys})});
  }
  if (type.shape != Sizes{batch} && type.shape != Sizes{2 * batch})
    fail("a mask of {} is not supported", toString(type));
  const auto bounds = [&](const Size& first) {
    return graph.reshape(graph.slice(numbers, 0, first, batch), {batch, 1, 1, 1});
  };
  const Value positions = graph.ramp(4, 3, keys);
  const Value beforeEnd = graph.apply(kLess, {positions, bounds(0)});
  return isProvenEqual(type.size(0), batch)
             ? beforeEnd
             : graph.apply(kAnd, {beforeEnd, graph.apply(kLessOrEqual, {bounds(batch), positions})});
}

/// Query, key and value are [batch, tokens, heads * depth]. The last two may also be [batch, heads, tokens, depth], as
/// those of the `past` are, if there is one. It returns the result, and then all keys and values in that form.
std::vector<Value> attend(OnnxNode& node, std::vector<Value> operands, std::optional<Value> mask,
                          std::optional<Value> bias, const std::vector<Value>& past = {}) {
  Builder& graph = node.graph;
  const auto heads = node.required<int64_t>("num_heads");
  const Value first = operands.front();
  for (Value& operand : operands) {
    const TensorType& type = graph.typeOf(operand);
    if (type.rank() == 4 && &operand != &operands.front()) {
      operand = graph.transpose(operand, {0, 2, 1, 3});
      continue;
    }
    if (type.rank() != 3 || heads < 1) fail("{} is not [batch, tokens, hidden], or there are no heads", toString(type));
    operand = graph.reshape(operand, {type.size(0), type.size(1), heads, type.dim(2) / heads});
  }
  const Size newKeys = graph.typeOf(operands[1]).size(1);
  std::vector present = {graph.transpose(operands[1], {0, 2, 1, 3}), graph.transpose(operands[2], {0, 2, 1, 3})};
  for (std::size_t index = 0; index < past.size(); ++index) {
    present[index] = graph.concat({past[index], present[index]}, 2);
    operands[index + 1] = graph.transpose(present[index], {0, 2, 1, 3});
  }
  const Sizes query = graph.shapeOf(operands[0]);
  const Size keys = graph.typeOf(operands[1]).size(1);
  const float filter = node.number("mask_filter_value", -10000);
  const auto hide = [&](Value isSeen, double by) {
    return graph.apply(kSelect, {isSeen, graph.scalarLike(first, 0), graph.scalarLike(first, by)});
  };
  if (mask) bias = plus(graph, hide(visibleKeys(graph, *mask, query.at(0), query.at(1), keys), filter), bias);
  // A single query is the newest token, and sees all keys.
  if (node.flag("unidirectional") && !isProvenAtMost(query.at(1), 1)) {
    const Value lastSeen = graph.apply(
        kAdd, {graph.ramp(4, 2, query.at(1)), graph.size(keys - newKeys + oneIfEqual(query.at(1), 1) * keys)});
    const Value isEarlier = graph.apply(kLessOrEqual, {graph.ramp(4, 3, keys), lastSeen});
    bias = plus(graph, hide(isEarlier, -std::numeric_limits<double>::infinity()), bias);
  }
  if (bias) operands.push_back(graph.withRank(*bias, 4));
  const float scale = node.number("scale", 0);
  const Value result =
      graph.emit(Attention{scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(query[3]))}, operands);
  return {graph.reshape(result, {query.at(0), query.at(1), graph.typeOf(result).elementsFrom(2)}), present[0],
          present[1]};
}

/// The query, key and value of a node whose inputs 1 and 2 are the weights and the bias of all three, side by side.
/// `multiply` gives the product with a range of the weights' columns.
std::vector<Value> projections(OnnxNode& node, const std::function<Value(Range)>& multiply) {
  Builder& graph = node.graph;
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer"))
    fail("do_rotary and past_present_share_buffer are not supported");
  const TensorType& weights = node.inputType(1);
  if (weights.rank() != 2) fail("the weights must be a matrix");
  const Shape sizes = node.attribute<Shape>("qkv_hidden_sizes").value_or(Shape(3, weights.dim(1) / 3));
  checkShape(sizes);
  if (sizes.size() != 3 || sizes[0] + sizes[1] + sizes[2] != weights.dim(1))
    fail("the weights do not split into a query, a key and a value");
  std::vector<Value> parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(multiply({start, start + size}));
    if (const auto bias = node.optionalInput(2))
      parts.back() = plus(graph, parts.back(), graph.slice(graph.reshape(*bias, {weights.dim(1)}), 0, start, size));
    start += size;
  }
  return parts;
}

/// For an operator whose past and present hold the keys and the values together, as [2, batch, heads, tokens, depth].
Results attendWithJoinedPast(OnnxNode& node, std::vector<Value> operands, std::optional<Value> mask,
                             std::optional<Value> bias, std::optional<Value> joined) {
  Builder& graph = node.graph;
  std::vector<Value> past;
  if (joined && graph.typeOf(*joined).rank() != 5)
    fail("a past of {} is not supported", toString(graph.typeOf(*joined)));
  while (joined && past.size() < 2)
    past.push_back(graph.reshape(graph.slice(*joined, 0, std::ssize(past), 1), graph.shapeOf(*joined).from(1)));
  const std::vector<Value> results = attend(node, std::move(operands), mask, bias, past);
  if (node.outputCount < 2) return results[0];
  return std::vector{results[0], graph.concat({graph.withRank(results[1], 5), graph.withRank(results[2], 5)}, 0)};
}

Results projectingAttention(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3, 4, 5});
  const auto multiply = [&](Range columns) {
    return node.graph.emit(MatMul(), {node.input(), node.graph.slice(node.input(1), 1, columns.begin, columns.size())});
  };
  return attendWithJoinedPast(node, projections(node, multiply), node.optionalInput(3), node.optionalInput(5),
                              node.optionalInput(4));
}

Results quantizedAttention(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8});
  const auto multiply = [&](Range columns) {
    // The weights have one scale and zero point, or one for each column.
    const auto own = [&](Value all) {
      if (graph.typeOf(all).count() == 1) return all;
      return graph.slice(graph.reshape(all, {node.inputType(1).dim(1)}), 0, columns.begin, columns.size());
    };
    ScaledBytes weights{graph.slice(node.input(1), 1, columns.begin, columns.size()), own(node.input(4))};
    if (const auto zero = node.optionalInput(7)) weights.zero = own(*zero);
    return graph.cast(multiplyScaled(graph, {node.input(), node.input(3), node.optionalInput(6)}, weights),
                      node.inputType(3).element);
  };
  return attendWithJoinedPast(node, projections(node, multiply), node.optionalInput(5), std::nullopt,
                              node.optionalInput(8));
}

Results multiHeadAttention(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7});
  std::vector parts = {node.input(0), node.input(1), node.input(2)};
  if (const auto bias = node.optionalInput(3)) {
    for (int64_t start = 0; Value& part : parts) {
      if (graph.typeOf(part).rank() != 3) break;  // A key and a value with their heads first have had their bias.
      const int64_t size = graph.typeOf(part).dim(-1);
      part = plus(graph, part, graph.slice(graph.withRank(*bias, 1), 0, std::exchange(start, start + size), size));
    }
  }
  const bool hasPast = node.optionalInput(6) || node.optionalInput(7);
  return attend(node, parts, node.optionalInput(4), node.optionalInput(5),
                hasPast ? std::vector{node.input(6), node.input(7)} : std::vector<Value>());
}

}  // namespace

LoweringTable microsoftAttentionOperators() {
  return {
      {"com.microsoft::Attention", projectingAttention},
      {"com.microsoft::MultiHeadAttention", multiHeadAttention},
      {"com.microsoft::QAttention", quantizedAttention},
  };
}

}  // namespace poprt::compiler::onnx
