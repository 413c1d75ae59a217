#include "poprt/compiler/passes/matching.hpp"

#include <algorithm>
#include <cmath>

namespace poprt::compiler::passes {

std::optional<Opcode> opcodeOf(const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  if (elementwise == nullptr || elementwise->expression.size() != 1) return std::nullopt;
  const Instruction& instruction = elementwise->expression.front();
  if (!std::ranges::equal(instruction.arguments, identityPermutation(std::ssize(node.operands)))) return std::nullopt;
  return instruction.opcode;
}

std::span<const Value> argumentsOf(const Builder& graph, Value value, Opcode opcode) {
  if (opcodeOf(graph[value]) != opcode) return {};
  return graph[value].operands;
}

std::vector<std::pair<Value, Value>> inEitherOrder(const Builder& graph, Value value, Opcode opcode) {
  const auto arguments = argumentsOf(graph, value, opcode);
  if (arguments.empty()) return {};
  return {{arguments[0], arguments[1]}, {arguments[1], arguments[0]}};
}

Scaled withoutScale(const Rewriter& graph, Value value) {
  Scaled scaled{.value = value, .exclusive = graph.useCount(value) == 1};
  const auto peel = [&](Value inner, Value scale, bool divides) {
    const double number = graph.scalarOf(scale).value_or(0);
    const double factor = scaled.factor * (divides ? 1 / number : number);
    if (!std::isnormal(static_cast<float>(factor)) || graph.typeOf(inner) != graph.typeOf(value)) return false;
    scaled = {inner, factor, scaled.exclusive && graph.useCount(inner) == 1};
    return true;
  };
  // The bound keeps a long chain of scalings from being walked again at each of its nodes.
  constexpr int kMostScalings = 3;
  for (int count = 0; count < kMostScalings; ++count) {
    const auto product = argumentsOf(graph, scaled.value, Opcode::kMultiply);
    const auto quotient = argumentsOf(graph, scaled.value, Opcode::kDivide);
    const bool peeled = product.empty() ? !quotient.empty() && peel(quotient[0], quotient[1], true)
                                        : peel(product[0], product[1], false) || peel(product[1], product[0], false);
    if (!peeled) break;
  }
  return scaled;
}

bool isConstantWhere(const Builder& graph, Value value, bool (*test)(float)) {
  const Constant* constant = graph[value].constant();
  return constant != nullptr && std::ranges::all_of(constant->values<float>(), test);
}

bool isPerColumn(const Builder& graph, Value value, const TensorType& type) {
  const TensorType& given = graph.typeOf(value);
  return given.rank() <= type.rank() && given.shape.isFixed() &&
         (given.count() == 1 || (given.count() == type.dim(-1) && given.dim(-1) == type.dim(-1)));
}

Value asColumnVector(Builder& graph, Value value, const TensorType& type) {
  return graph.broadcast(graph.reshape(value, {graph.typeOf(value).count()}), {type.dim(-1)});
}

}  // namespace poprt::compiler::passes
