// The fused operators that ONNX Runtime's optimiser leaves in Hugging Face exports.
#include <array>

#include "poprt/compiler/onnx/operators/activations.hpp"
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr float kMicrosoftEpsilon = 1e-12F;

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
  Builder& graph = node.graph;
  const float alpha = node.number("alpha", 1);
  const auto operand = [&](std::size_t index, std::string_view transposed, std::string_view batchTransposed) {
    // A float16 product could overflow before it is scaled.
    const Value x = alpha == 1 ? node.input(index) : graph.widened(node.input(index));
    const int64_t rank = node.inputType(index).rank();
    const bool movesBatch = node.flag(batchTransposed);
    const bool transposes = node.flag(transposed);
    if (rank < 2) return x;  // A vector is its own transpose.
    return graph.moveAxis(graph.moveAxis(x, 0, movesBatch ? rank - 2 : 0), rank - 1, transposes ? rank - 2 : rank - 1);
  };
  const Value left = operand(0, "transA", "transBatchA");
  const Value right = operand(1, "transB", "transBatchB");
  const Value result =
      multiplyAsNumPy(graph, left, right, [&](Value a, Value b) { return graph.emit(MatMul(), {a, b}); });
  return graph.cast(alpha == 1 ? result : graph.apply(kMultiply, result, alpha), node.inputType().element);
}

Results fusedGemm(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2});
  const Value result = findLowering("Gemm")(node).values.front();
  const std::string name = node.text("activation", "");
  const auto parameter = [&](std::size_t which, float fallback) {
    return node.number(std::array{"activation_alpha", "activation_beta", "activation_gamma"}.at(which), fallback);
  };
  return name.empty() ? result : activationNamed(node.graph, name, parameter)(result);
}

Value normalize(Builder& graph, Value x, Value scale, std::optional<Value> shift, float epsilon) {
  if (graph.typeOf(x).rank() == 0) fail("a scalar cannot be normalised");
  return plus(graph, graph.apply(kMultiply, {standardize(graph, x, graph.typeOf(x).rank() - 1, epsilon), scale}),
              shift);
}

Results skipLayerNormalization(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3, 4});
  Builder& graph = node.graph;
  // A float16 sum could overflow, and only the results are rounded. The statistics stay float32.
  const auto wide = [&](std::size_t index) {
    return node.optionalInput(index) ? std::optional(graph.widened(node.input(index))) : std::nullopt;
  };
  const Value sum = plus(graph, plus(graph, graph.widened(node.input()), wide(4)), graph.widened(node.input(1)));
  const float epsilon = node.number("epsilon", kMicrosoftEpsilon);
  const Value result = normalize(graph, sum, graph.widened(node.input(2)), wide(3), epsilon);
  const auto [mean, inverseDeviation] = statisticsOf(graph, sum, graph.typeOf(sum).rank() - 1, epsilon);
  const DataType element = node.inputType().element;
  return std::vector{graph.cast(result, element), mean, inverseDeviation, graph.cast(sum, element)};
}

/// By the root mean square over the axes from `axis` on.
Value normalizeSimply(Builder& graph, Value x, Value scale, int64_t axis, float epsilon) {
  Shape axes = identityPermutation(graph.typeOf(x).rank());
  axes.erase(axes.begin(), axes.begin() + normalizeAxis(axis, std::ssize(axes)));
  if (const TensorType& type = graph.typeOf(x); axes.size() == 1 && type.element == DataType::F32 &&
                                                graph.typeOf(scale) == TensorType{type.element, {type.size(-1)}})
    return graph.emit(LayerNorm{.epsilon = epsilon, .centres = false},
                      {x, scale, graph.filled(graph.typeOf(scale), 0)});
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
  const std::string name = node.text("activation", "");
  const auto given = node.attribute<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const Value x = plus(graph, findLowering("Conv")(node).values.front(), node.optionalInput(3));
  std::size_t taken = 0;
  const auto parameter = [&](std::size_t /*which*/, float fallback) {
    return taken++ < given.size() ? given[taken - 1] : fallback;
  };
  const Value result = name.empty() ? x : activationNamed(graph, name, parameter)(x);
  if (taken != given.size()) fail("activation '{}' takes {} parameters, not {}", name, taken, given.size());
  return result;
}

Results embedLayerNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8});
  node.integer("mask_index_type", 1);  // It only says whether the second output is wanted.
  const TensorType& ids = node.inputType();
  if (ids.rank() != 2) fail("the ids must be [batch, tokens], not {}", toString(ids));
  // A float16 sum could overflow, and only the results are rounded.
  const auto rowsOf = [&](std::size_t table, Value indices) {
    return graph.widened(graph.emit(Gather{0}, {node.input(table), indices}));
  };
  Value sum = rowsOf(2, node.input(0));
  sum = plus(graph, sum, rowsOf(3, node.optionalInput(8).value_or(graph.ramp(2, 1, ids.size(1)))));
  if (node.optionalInput(1)) sum = plus(graph, sum, rowsOf(4, node.input(1)));
  const Value mask = node.optionalInput(7).value_or(graph.filled({DataType::S32, ids.shape}, 0));
  const Value lengths = graph.reshape(
      graph.reduce(graph.cast(graph.apply(kEqual, mask, 1), DataType::S32), Reduction::kSum, {1}), {ids.size(0)});
  const Value result = normalize(graph, sum, graph.widened(node.input(5)), graph.widened(node.input(6)),
                                 node.number("epsilon", kMicrosoftEpsilon));
  return std::vector{graph.cast(result, node.inputType(2).element), lengths,
                     graph.cast(sum, node.inputType(2).element)};
}

}  // namespace

LoweringTable microsoftOperators() {
  return {
      {"SimplifiedLayerNormalization", simplifiedLayerNormalization, {.mayLackSchema = true}},
      {"com.microsoft::BiasGelu", biasedGelu(false)},
      {"com.microsoft::EmbedLayerNormalization", embedLayerNormalization},
      {"com.microsoft::FastGelu", biasedGelu(true)},
      {"com.microsoft::FusedConv", fusedConvolution},
      {"com.microsoft::FusedGemm", fusedGemm},
      {"com.microsoft::FusedMatMul", fusedMatMul},
      {"com.microsoft::Gelu", biasedGelu(false)},
      {"com.microsoft::QuickGelu", quickGelu, kRoundsOnce},
      {"com.microsoft::SkipLayerNormalization", skipLayerNormalization},
      {"com.microsoft::SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization, kRoundsOnce},
      {"com.microsoft::TransposeMatMul", fusedMatMul},
  };
}

}  // namespace poprt::compiler::onnx
