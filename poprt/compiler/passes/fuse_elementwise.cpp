#include <algorithm>
#include <map>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler {
namespace {

/// Elementwise nodes that will become one, and how often they use each value from outside.
struct Group {
  std::vector<Value> members;  // Users before what they use.
  std::map<Value, int> operands;
  std::size_t instructions = 0;

  Group with(const Builder& graph, Value member) const {
    Group grown = *this;
    grown.members.push_back(member);
    grown.operands.erase(member);
    for (const Value operand : graph[member].operands) ++grown.operands[operand];
    grown.instructions += graph[member].as<Elementwise>()->expression.size();
    return grown;
  }
};

/// Faults are reported under a step's name, so what can fail keeps its own.
bool canFail(const Node& node) {
  return std::ranges::any_of(node.as<Elementwise>()->expression,
                             [](const Instruction& instruction) { return instruction.opcode == Opcode::kWrapIndex; });
}

/// Adds one operand that only the group uses. One that is broadcast stays out, or it would be computed many times,
/// unless it is only a cast.
bool grow(const Rewriter& graph, Group& group) {
  const int64_t count = graph.typeOf(group.members.front()).count();
  for (const auto& [operand, uses] : group.operands) {
    const Node& node = graph[operand];
    if (node.as<Elementwise>() == nullptr || uses != graph.useCount(operand)) continue;
    if (node.placement && node.placement != graph[group.members.front()].placement) continue;
    if (node.type.count() != count && opcodeOf(node) != Opcode::kCast) continue;
    Group grown = group.with(graph, operand);
    if (canFail(node) || grown.operands.size() + grown.instructions > kMaxExpressionValues) continue;
    group = std::move(grown);
    return true;
  }
  return false;
}

std::optional<Value> fuseChain(Rewriter& graph, Value root) {
  if (graph[root].as<Elementwise>() == nullptr) return std::nullopt;
  Group group = Group().with(graph, root);
  while (grow(graph, group)) {
  }
  if (group.members.size() == 1) return std::nullopt;

  std::vector<Value> operands;
  std::map<Value, int> numbers;  // In the merged expression.
  for (const auto& [operand, uses] : group.operands) {
    numbers[operand] = static_cast<int>(operands.size());
    operands.push_back(operand);
  }
  Elementwise merged;
  std::ranges::reverse(group.members);
  for (const Value member : group.members) {
    std::vector<int> renumbered;
    for (const Value operand : graph[member].operands) renumbered.push_back(numbers.at(operand));
    for (Instruction instruction : graph[member].as<Elementwise>()->expression) {
      for (int& argument : instruction.arguments) argument = renumbered[argument];
      renumbered.push_back(static_cast<int>(operands.size() + merged.expression.size()));
      merged.expression.push_back(std::move(instruction));
    }
    numbers[member] = renumbered.back();
  }
  return graph.emit(merged, operands);
}

}  // namespace

Graph fuseElementwise(Graph graph) { return Rewriter::sweep(std::move(graph), fuseChain); }

}  // namespace poprt::compiler
