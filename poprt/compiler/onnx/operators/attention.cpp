// ONNX's Attention. Its function body gives NaN for a query whose keys are all masked, and misplaces the causal mask in
// a cache of fixed size (onnx/onnx#8068). It is spelled out here in products and a softmax, which fuseAttention then
// joins.
#include <array>
#include <cmath>
#include <limits>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

enum AttentionInput : std::size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeysInUse };

/// An input as [batch, heads, tokens, depth]. One of [batch, tokens, heads * depth] needs the number of heads.
Value withHeadsFirst(OnnxNode& node, std::size_t index, std::optional<int64_t> heads) {
  const TensorType& type = node.inputType(index);
  if (type.rank() == 4 && heads.value_or(type.dim(1)) == type.dim(1)) return node.input(index);
  if (type.rank() != 3 || heads.value_or(0) < 1) fail("{} does not split into heads", toString(type));
  return node.graph.transpose(
      node.graph.reshape(node.input(index), {type.size(0), type.size(1), *heads, type.dim(2) / *heads}), {0, 2, 1, 3});
}

/// Several neighbouring query heads may share each head of the keys or values.
Value forEachQueryHead(Builder& graph, Value x, int64_t heads) {
  const Sizes shape = graph.shapeOf(x);
  if (shape[1] == heads) return x;
  if (shape[1] == 0 || heads % shape[1] != 0) fail("{} query heads cannot share {} heads of keys", heads, shape[1]);
  const Value repeated = graph.broadcast(graph.reshape(x, {shape.at(0), shape[1], 1, shape.at(2), shape[3]}),
                                         {shape.at(0), shape[1], heads / shape[1], shape.at(2), shape[3]});
  return graph.reshape(repeated, {shape.at(0), heads, shape.at(2), shape[3]});
}

/// What the mask, the count of keys in use and causality together add to the scores, with four axes.
std::optional<Value> attentionBias(OnnxNode& node, Value scores, const Size& pastKeys) {
  Builder& graph = node.graph;
  const Sizes shape = graph.shapeOf(scores);
  const Size queries = shape.at(2);
  const Size keys = shape.at(3);
  std::optional<Value> bias;
  const auto keepOnly = [&](Value isVisible) {
    bias = graph.apply(
        kSelect, {isVisible, bias ? *bias : graph.scalarLike(scores, 0), graph.scalarLike(scores, kMinusInfinity)});
  };
  if (const auto given = node.optionalInput(kMask)) {
    const Value mask = graph.withRank(*given, 4);
    if (graph.typeOf(mask).element == DataType::BOOL) {
      keepOnly(mask);
    } else {
      bias = graph.cast(mask, graph.typeOf(scores).element);
    }
    // From opset 24 on, keys past the end of a short mask are hidden.
    const Size missing = maxOf(keys - graph.typeOf(mask).size(-1), 0);
    if (!isProvenEqual(missing, 0) && node.opset >= 24)
      bias = graph.pad(*bias, Shape(4), {0, 0, 0, missing}, graph.scalarLike(scores, kMinusInfinity));
  }

  const Value keyPositions = graph.ramp(4, 3, keys);
  Value firstQueryPosition = graph.size(pastKeys);
  if (const auto given = node.optionalInput(kKeysInUse)) {
    const Value inUse = graph.reshape(*given, {shape.at(0), 1, 1, 1});
    keepOnly(graph.apply(kLess, {keyPositions, inUse}));
    // The queries are the last of the tokens in use.
    if (!node.optionalInput(kPastKey))
      firstQueryPosition =
          graph.apply(kSubtract, {inUse, graph.cast(graph.size(queries), graph.typeOf(inUse).element)});
  }
  if (node.flag("is_causal"))
    keepOnly(
        graph.apply(kLessOrEqual, {keyPositions, graph.apply(kAdd, {graph.ramp(4, 2, queries), firstQueryPosition})}));
  return bias;
}

Results standardAttention(OnnxNode& node) {
  Builder& graph = node.graph;
  const DataType element = node.inputType().element;
  const std::optional<int64_t> keyHeads = node.attribute<int64_t>("kv_num_heads");
  const auto withPast = [&](std::size_t index, std::size_t past) {
    const Value current = withHeadsFirst(node, index, keyHeads);
    return node.optionalInput(past) ? graph.concat({node.input(past), current}, 2) : current;
  };
  const Value query = withHeadsFirst(node, kQuery, node.attribute<int64_t>("q_num_heads"));
  const Value key = withPast(kKey, kPastKey);
  const Value value = withPast(kValue, kPastValue);
  const Sizes shape = graph.shapeOf(query);

  // The four stages of the scores, any of which may be the last output.
  const double scale = node.attribute<float>("scale").value_or(1 / std::sqrt(static_cast<float>(shape[3])));
  const Value scaled = graph.emit(MatMul(), {graph.apply(kMultiply, query, scale),
                                             graph.transpose(forEachQueryHead(graph, key, shape[1]), {0, 1, 3, 2})});
  const float cap = node.number("softcap", 0);
  const Value capped =
      cap > 0 ? graph.apply(kMultiply, graph.apply(kTanh, {graph.apply(kDivide, scaled, cap)}), cap) : scaled;
  const std::optional<Value> bias =
      attentionBias(node, scaled, node.optionalInput(kPastKey) ? node.inputType(kPastKey).size(2) : 0);
  if (!mayBeEqual(graph.shapeOf(plus(graph, capped, bias)), graph.shapeOf(scaled)))
    fail("the mask does not suit scores of {}", toString(graph.shapeOf(scaled)));
  const Value biased = bias ? plus(graph, capped, broadcastWhereOpen(graph, *bias, graph.shapeOf(scaled))) : capped;
  // Softmax computes in float32 at least, which is as fine as any precision that can be asked for but double.
  const bool inDouble = node.integer("softmax_precision", 0) == static_cast<int64_t>(DataType::F64);
  const Value weights = graph.cast(softmaxOf(graph, inDouble ? graph.cast(biased, DataType::F64) : biased), element);

  // A query that sees no key gives zeros. Causality alone leaves each query its own.
  const auto zeroWhereBlind = [&](Value x) {
    if (!node.optionalInput(kMask) && !node.optionalInput(kKeysInUse)) return x;
    const Value isBlind = graph.apply(kEqual, graph.reduce(*bias, Reduction::kMax, {3}), kMinusInfinity);
    return graph.apply(kSelect, {isBlind, graph.scalarLike(x, 0), x});
  };
  Value result =
      zeroWhereBlind(graph.emit(MatMul(), {weights, graph.cast(forEachQueryHead(graph, value, shape[1]), element)}));
  if (node.inputType().rank() == 3)
    result = graph.reshape(graph.transpose(result, {0, 2, 1, 3}),
                           {shape.at(0), shape.at(2), shape[1] * graph.typeOf(value).dim(3)});

  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) fail("unknown qk_matmul_output_mode {}", mode);
  return std::vector{result, key, value,
                     mode == 3 ? zeroWhereBlind(weights) : std::array{scaled, capped, biased}[mode]};
}

}  // namespace

LoweringTable attentionOperators() { return {{"Attention", standardAttention}}; }

}  // namespace poprt::compiler::onnx
