#include <cmath>
#include <numbers>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
namespace {

/// Allows for constants that were rounded to their type.
bool isNear(double value, double expected, const TensorType& type) {
  return std::abs(value / expected - 1) < (type.element == DataType::F16 ? 5e-4 : 1e-6);
}

/// Whether `gate` is 1 + erf(x / sqrt(2)).
bool isGateOf(const Rewriter& graph, Value gate, Value x) {
  for (const auto& [erf, one] : inEitherOrder(graph, gate, Opcode::kAdd)) {
    const auto argument = argumentsOf(graph, erf, Opcode::kErf);
    if (argument.empty() || graph.scalarOf(one) != 1.0) continue;
    const Scaled scaled = withoutScale(graph, argument[0]);
    if (scaled.value == x && isNear(scaled.factor, 1 / std::numbers::sqrt2, graph.typeOf(x))) return true;
  }
  return false;
}

// Exporters put the half on x, on the gate or on their product.
std::optional<Value> matchGelu(Rewriter& graph, Value root) {
  const Scaled product = withoutScale(graph, root);
  for (const auto& [left, right] : inEitherOrder(graph, product.value, Opcode::kMultiply)) {
    const Scaled x = withoutScale(graph, left);
    const Scaled gate = withoutScale(graph, right);
    if (!isGateOf(graph, gate.value, x.value)) continue;
    if (graph.typeOf(x.value) != graph.typeOf(root)) return decline(graph[root], "a constant broadcasts its input");
    // A missing half is no near miss here, because a later node may still bring it.
    if (isNear(product.factor * x.factor * gate.factor, 0.5, graph.typeOf(root)))
      return graph.apply(Opcode::kGelu, {x.value});
  }
  return std::nullopt;
}

}  // namespace

Graph fuseGelu(Graph graph) { return Rewriter::sweep(std::move(graph), matchGelu); }

}  // namespace poprt::compiler::passes
