// The fused operators that ONNX Runtime's optimiser leaves in Hugging Face exports.
#include <cmath>
#include <limits>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr float kMicrosoftEpsilon = 1e-12F;

Value plus(Builder& graph, Value x, std::optional<Value> term) { return term ? graph.apply(kAdd, {x, *term}) : x; }

Lowering biasedGelu(bool byTanh) {
  return [=](OnnxNode& node) {
    node.refuseInputsBut({0, 1});
    const Value x = plus(node.graph, node.input(), node.optionalInput(1));
    return byTanh ? geluByTanh(node.graph, x) : node.graph.apply(kGelu, {x});
  };
}

Results quickGelu(OnnxNode& node) {
  node.refuseInputsBut({0});
  const Value gate =
      node.graph.apply(kSigmoid, {node.graph.apply(kMultiply, node.input(), node.number("alpha", 1.702F))});
  return node.graph.apply(kMultiply, {node.input(), gate});
}

Results fusedMatMul(OnnxNode& node) {
  node.refuseInputsBut({0, 1});
  const auto matrices = [&](std::size_t index, std::string_view transposed, std::string_view batchTransposed) {
    const int64_t rank = node.inputType(index).rank();
    if (rank < 2) fail("vectors are not supported");
    const Value batched = node.graph.moveAxis(node.input(index), 0, node.flag(batchTransposed) ? rank - 2 : 0);
    return node.graph.moveAxis(batched, rank - 1, node.flag(transposed) ? rank - 2 : rank - 1);
  };
  const Value result =
      node.graph.emit(MatMul(), {matrices(0, "transA", "transBatchA"), matrices(1, "transB", "transBatchB")});
  return node.graph.apply(kMultiply, result, node.number("alpha", 1));
}

Value normalize(Builder& graph, Value x, Value scale, std::optional<Value> shift, float epsilon) {
  if (graph.typeOf(x).rank() == 0) fail("a scalar cannot be normalised");
  return plus(graph, graph.apply(kMultiply, {standardize(graph, x, graph.typeOf(x).rank() - 1, epsilon), scale}),
              shift);
}

Results skipLayerNormalization(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3, 4});
  const Value sum = plus(node.graph, plus(node.graph, node.input(), node.optionalInput(4)), node.input(1));
  const float epsilon = node.number("epsilon", kMicrosoftEpsilon);
  const Value result = normalize(node.graph, sum, node.input(2), node.optionalInput(3), epsilon);
  const auto [mean, inverseDeviation] = statisticsOf(node.graph, sum, node.graph.typeOf(sum).rank() - 1, epsilon);
  return std::vector{result, mean, inverseDeviation, sum};
}

/// By the root mean square over the axes from `axis` on.
Value normalizeSimply(Builder& graph, Value x, Value scale, int64_t axis, float epsilon) {
  Shape axes = identityPermutation(graph.typeOf(x).rank());
  axes.erase(axes.begin(), axes.begin() + normalizeAxis(axis, std::ssize(axes)));
  const Value wide = graph.widened(x);
  const Value mean = graph.reduce(graph.apply(kMultiply, {wide, wide}), Reduction::kMean, axes);
  const Value standard = graph.apply(kDivide, {wide, graph.apply(kSqrt, {graph.apply(kAdd, mean, epsilon)})});
  return graph.apply(kMultiply, {graph.cast(standard, graph.typeOf(scale).element), scale});
}

Results simplifiedLayerNormalization(OnnxNode& node) {
  node.refuseInputsBut({0, 1});
  if (node.integer("stash_type", 1) != 1) fail("only statistics in float32 (stash_type 1) are supported");
  return normalizeSimply(node.graph, node.input(), node.input(1), node.axis(-1), node.number("epsilon", 1e-5F));
}

Results skipSimplifiedLayerNormalization(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3});
  const Value sum = plus(node.graph, plus(node.graph, node.input(), node.optionalInput(3)), node.input(1));
  const float epsilon = node.number("epsilon", kMicrosoftEpsilon);
  return std::vector{normalizeSimply(node.graph, sum, node.input(2), -1, epsilon), kNoResult, kNoResult, sum};
}

Results fusedConvolution(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3});
  const auto name = node.required<std::string>("activation");
  const auto given = node.attribute<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const Value x = plus(graph, findLowering("Conv")(node).values.front(), node.optionalInput(3));
  if (name == "Relu" && given.empty()) return graph.apply(kMax, x, 0);
  if ((name == "Tanh" || name == "Sigmoid") && given.empty())
    return graph.apply(name == "Tanh" ? kTanh : kSigmoid, {x});
  if (name == "LeakyRelu" && given.size() == 1)
    return graph.apply(kSelect, {graph.apply(kLess, x, 0), graph.apply(kMultiply, x, given[0]), x});
  if (name == "Clip" && given.size() == 2) return graph.clamp(x, given[0], given[1]);
  if (name == "HardSigmoid" && given.size() == 2)
    return graph.clamp(graph.apply(kAdd, graph.apply(kMultiply, x, given[0]), given[1]), 0, 1);
  fail("activation '{}' with {} parameters is not supported", name, given.size());
}

Results embedLayerNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8});
  node.integer("mask_index_type", 1);  // It only says whether the second output is wanted.
  const TensorType& ids = node.inputType();
  if (ids.rank() != 2) fail("the ids must be [batch, tokens], not {}", toString(ids));
  Value sum = graph.emit(Gather{0}, {node.input(2), node.input(0)});
  sum = plus(graph, sum,
             graph.emit(Gather{0}, {node.input(3), node.optionalInput(8).value_or(graph.ramp(2, 1, ids.dim(1)))}));
  if (node.optionalInput(1)) sum = plus(graph, sum, graph.emit(Gather{0}, {node.input(4), node.input(1)}));
  const Value mask = node.optionalInput(7).value_or(graph.filled({DataType::S32, ids.shape}, 0));
  const Value lengths = graph.reshape(
      graph.reduce(graph.cast(graph.apply(kEqual, mask, 1), DataType::S32), Reduction::kSum, {1}), {ids.dim(0)});
  return std::vector{normalize(graph, sum, node.input(5), node.input(6), node.number("epsilon", kMicrosoftEpsilon)),
                     lengths, sum};
}

/// Query, key and value are [batch, tokens, heads * depth]. The mask is each row's length, or 0 for each hidden key.
Value attend(OnnxNode& node, std::vector<Value> operands, std::optional<Value> mask, std::optional<Value> bias) {
  Builder& graph = node.graph;
  const auto heads = node.required<int64_t>("num_heads");
  const Value first = operands.front();
  for (Value& operand : operands) {
    const TensorType& type = graph.typeOf(operand);
    if (type.rank() != 3 || heads < 1) fail("{} is not [batch, tokens, hidden], or there are no heads", toString(type));
    operand = graph.reshape(operand, {type.dim(0), type.dim(1), heads, type.dim(2) / heads});
  }
  const Shape query = graph.shapeOf(operands[0]);
  const int64_t keys = graph.typeOf(operands[1]).dim(1);
  const Value positions = graph.ramp(4, 3, keys);
  const float filter = node.number("mask_filter_value", -10000);
  const auto hide = [&](Value isSeen, double by) {
    return graph.apply(kSelect, {isSeen, graph.scalarLike(first, 0), graph.scalarLike(first, by)});
  };
  if (mask) {
    const TensorType& type = graph.typeOf(*mask);
    if (type.rank() > 3 || type.rank() < 1 || type.dim(0) != query[0])
      fail("a mask of {} is not supported", toString(type));
    const Value rows =
        graph.cast(graph.reshape(*mask, {query[0], 1, type.rank() == 3 ? query[1] : 1, type.rank() == 1 ? 1 : keys}),
                   DataType::S64);
    bias = plus(graph, hide(graph.apply(kLess, {type.rank() == 1 ? positions : graph.indices({}, {0}), rows}), filter),
                bias);
  }
  if (node.flag("unidirectional")) {
    bias = plus(graph,
                hide(graph.apply(kLessOrEqual, {positions, graph.ramp(4, 2, query[1])}),
                     -std::numeric_limits<double>::infinity()),
                bias);
  }
  if (bias) operands.push_back(graph.withRank(*bias, 4));
  const float scale = node.number("scale", 0);
  const Value result =
      graph.emit(Attention{scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(query[3]))}, operands);
  return graph.reshape(result, {query[0], query[1], graph.typeOf(result).countFrom(2)});
}

Results attention(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 5});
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
    parts.push_back(graph.emit(MatMul(), {node.input(), graph.slice(node.input(1), 1, start, size)}));
    if (const auto bias = node.optionalInput(2))
      parts.back() = plus(graph, parts.back(), graph.slice(graph.reshape(*bias, {weights.dim(1)}), 0, start, size));
    start += size;
  }
  return attend(node, parts, node.optionalInput(3), node.optionalInput(5));
}

Results multiHeadAttention(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5});
  std::vector parts = {node.input(0), node.input(1), node.input(2)};
  if (const auto bias = node.optionalInput(3)) {
    for (int64_t start = 0; Value& part : parts) {
      const int64_t size = graph.typeOf(graph.withRank(part, 1)).dim(-1);
      part = plus(graph, part, graph.slice(graph.withRank(*bias, 1), 0, std::exchange(start, start + size), size));
    }
  }
  return attend(node, parts, node.optionalInput(4), node.optionalInput(5));
}

}  // namespace

LoweringTable microsoftOperators() {
  return {
      {"SimplifiedLayerNormalization", simplifiedLayerNormalization, {.mayLackSchema = true}},
      {"com.microsoft::Attention", attention},
      {"com.microsoft::BiasGelu", biasedGelu(false)},
      {"com.microsoft::EmbedLayerNormalization", embedLayerNormalization},
      {"com.microsoft::FastGelu", biasedGelu(true)},
      {"com.microsoft::FusedConv", fusedConvolution},
      {"com.microsoft::FusedMatMul", fusedMatMul},
      {"com.microsoft::Gelu", biasedGelu(false)},
      {"com.microsoft::MultiHeadAttention", multiHeadAttention},
      {"com.microsoft::QuickGelu", quickGelu},
      {"com.microsoft::SkipLayerNormalization", skipLayerNormalization},
      {"com.microsoft::SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization},
  };
}

}  // namespace poprt::compiler::onnx
