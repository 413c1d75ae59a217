#include <algorithm>
#include <map>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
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

/// Why an elementwise operand of the group cannot join it. Nothing if it can.
std::optional<std::string_view> obstacleToJoining(const Rewriter& graph, const Group& group, Value operand) {
  const Node& root = graph[group.members.front()];
  const Node& node = graph[operand];
  if (group.operands.at(operand) != graph.useCount(operand)) return "is used elsewhere too";
  if (node.placement && node.placement != root.placement) return "is on another IPU or stage";
  if (!isProvenEqual(node.type.elements(), root.type.elements()) && opcodeOf(node) != Opcode::kCast)
    return "is broadcast, and would be computed many times";
  if (canFail(node)) return "can fail, and so keeps its own name";
  const Group grown = group.with(graph, operand);
  if (grown.operands.size() + grown.instructions > kMaxExpressionValues) return "would make the expression too long";
  return std::nullopt;
}

/// Adds one operand to the group. Returns false if none can join.
bool grow(const Rewriter& graph, Group& group) {
  for (const auto& [operand, uses] : group.operands) {
    if (graph[operand].as<Elementwise>() == nullptr || obstacleToJoining(graph, group, operand)) continue;
    group = group.with(graph, operand);
    return true;
  }
  return false;
}

std::optional<Value> fuseChain(Rewriter& graph, Value root) {
  if (graph[root].as<Elementwise>() == nullptr) return std::nullopt;
  Group group = Group().with(graph, root);
  while (grow(graph, group)) {
  }
  for (const auto& [operand, uses] : group.operands) {
    if (graph[operand].as<Elementwise>() != nullptr)
      decline(graph[root], "its operand '{}' {}", graph[operand].name, *obstacleToJoining(graph, group, operand));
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

}  // namespace poprt::compiler::passes
