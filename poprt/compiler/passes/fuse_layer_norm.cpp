#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
namespace {

/// The operand, if the value is its mean along the last axis.
std::optional<Value> averaged(const Builder& graph, Value value) {
  const Node& node = graph[value];
  const auto* reduce = node.as<Reduce>();
  if (reduce == nullptr || reduce->reduction != Reduction::kMean || reduce->axis != node.type.rank() - 1) {
    return std::nullopt;
  }
  return node.operands[0];
}

/// centred / sqrt(mean(centred^2) + epsilon), where centred = x - mean(x).
std::optional<Value> matchNormalization(Rewriter& graph, Value root) {
  const auto quotient = argumentsOf(graph, root, Opcode::kDivide);
  if (quotient.empty()) return std::nullopt;
  const Value centred = quotient[0];
  const auto difference = argumentsOf(graph, centred, Opcode::kSubtract);
  const auto radicand = argumentsOf(graph, quotient[1], Opcode::kSqrt);
  if (difference.empty() || radicand.empty() || averaged(graph, difference[1]) != difference[0]) return std::nullopt;
  if (computeType(graph.typeOf(root).element) != DataType::F32)
    return decline(graph[root], "it is neither float32 nor float16");
  if (graph.typeOf(centred) != graph.typeOf(root)) return decline(graph[root], "its divisor broadcasts the result");

  for (const auto& [variance, offset] : inEitherOrder(graph, radicand[0], Opcode::kAdd)) {
    const std::optional<double> epsilon = graph.scalarOf(offset);
    const std::optional<Value> squares = averaged(graph, variance);
    if (!epsilon || !squares) continue;
    const auto factors = argumentsOf(graph, *squares, Opcode::kMultiply);
    if (factors.empty() || factors[0] != centred || factors[1] != centred) continue;
    const TensorType row{graph.typeOf(root).element, {graph.typeOf(root).dim(-1)}};
    return graph.emit(LayerNorm{static_cast<float>(*epsilon)},
                      {difference[0], graph.filled(row, 1), graph.filled(row, 0)});
  }
  return decline(graph[root], "its divisor is not the root of the variance plus a constant");
}

bool overflows(const Builder& graph, Value value) {
  return graph[value].constant() != nullptr && !isFiniteConstant(graph, value);
}

/// Whether the layer norm has yet to get the scale, or the bias, that this operation would give it.
bool isUntouched(const Builder& graph, const Node& norm, Opcode opcode) {
  return isConstantWhere(graph, norm.operands[2], [](float bias) { return bias == 0; }) &&
         (opcode == Opcode::kAdd || isConstantWhere(graph, norm.operands[1], [](float scale) { return scale == 1; }));
}

std::optional<Value> absorbScaleOrBias(Rewriter& graph, Value root) {
  for (const Opcode opcode : {Opcode::kMultiply, Opcode::kAdd}) {
    for (const auto& [normalized, other] : inEitherOrder(graph, root, opcode)) {
      const Node& norm = graph[normalized];
      if (norm.as<LayerNorm>() == nullptr || graph[other].constant() == nullptr) continue;
      if (graph.useCount(normalized) != 1)
        return decline(graph[root], "the layer norm before it is used elsewhere too");
      if (!isPerColumn(graph, other, norm.type))
        return decline(graph[root], "its constant is not one value for each column");
      const Value vector = asColumnVector(graph, other, norm.type);
      std::vector<Value> operands = norm.operands;
      if (opcode == Opcode::kMultiply) operands[1] = graph.apply(opcode, {operands[1], vector});
      operands[2] = graph.apply(opcode, {operands[2], vector});
      if (!isFiniteConstant(graph, other) || overflows(graph, operands[1]) || overflows(graph, operands[2]))
        return decline(graph[root], "its constant, or the scale or the bias that it would make, is not finite");
      if (norm.type.element == DataType::F16 && !isUntouched(graph, norm, opcode))
        return decline(graph[root], "merging two float16 constants would round them");
      graph.standIn(norm);
      return graph.emit(*norm.primitive(), operands);
    }
  }
  return std::nullopt;
}

}  // namespace

Graph fuseLayerNorm(Graph graph) {
  return Rewriter::sweep(Rewriter::sweep(std::move(graph), matchNormalization), absorbScaleOrBias);
}

}  // namespace poprt::compiler::passes
