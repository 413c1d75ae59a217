#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::passes {

Graph Rewriter::sweep(Graph graph, const Rule& rule) {
  const std::vector<int> uses = countUses(graph);
  Graph result{.name = std::move(graph.name), .outputs = std::move(graph.outputs)};
  Rewriter rewriter(result);
  std::vector<Value> rewritten;

  for (Node& node : graph.nodes) {
    for (Value& operand : node.operands) operand = rewritten[indexOf(operand)];
    Value value = result.add(std::move(node));
    rewriter.uses_.resize(result.nodes.size());
    rewriter.uses_.back() = uses[rewritten.size()];
    if (result[value].primitive() != nullptr) {
      rewriter.standIn(result[value]);
      if (const std::optional<Value> replacement = rewriter.propose(rule, value)) {
        rewriter.replace(value, *replacement);
        value = *replacement;
      }
    }
    rewritten.push_back(value);
  }
  for (Output& output : result.outputs) output.value = rewritten[indexOf(output.value)];
  return removeDeadCode(std::move(result));
}

std::optional<Value> Rewriter::propose(const Rule& rule, Value root) try {
  graph_.requirements.clear();
  const std::optional<Value> replacement = rule(*this, root);
  if (replacement && !graph_.requirements.empty())
    return decline(graph_[root], "no step would be left to check that its open sizes fit");
  const bool isOpen = replacement && !(shapeOf(root).isFixed() && shapeOf(*replacement).isFixed());
  if (isOpen && shapeOf(*replacement) != shapeOf(root))
    return decline(graph_[root], "its replacement is not proven to have the same shape");
  return replacement;
} catch (const OpenSizeError& error) {
  return decline(graph_[root], "{}", error.what());
}

bool Rewriter::isKnownOnLoading(Value value) {
  knownOnLoading_ = findKnownOnLoading(graph_, std::move(knownOnLoading_));
  return knownOnLoading_[indexOf(value)];
}

void Rewriter::replace(Value root, Value replacement) {
  if (typeOf(replacement) != typeOf(root)) {
    fail("node '{}' of {} was replaced by {}", graph_[root].name, toString(typeOf(root)),
         toString(typeOf(replacement)));
  }
  label(replacement, graph_[root].tensor);
  // A node counts as a user of its operands only while it has users itself.
  uses_.resize(graph_.nodes.size());
  const auto adjust = [&](Value start, int change) {
    for (std::vector pending{std::pair(start, change)}; !pending.empty();) {
      const auto [value, delta] = pending.back();
      pending.pop_back();
      const bool wasUsed = uses_[indexOf(value)] > 0;
      uses_[indexOf(value)] += delta;
      if (wasUsed == (uses_[indexOf(value)] > 0)) continue;
      for (const Value operand : graph_[value].operands) pending.emplace_back(operand, wasUsed ? -1 : 1);
    }
  };
  const int moved = useCount(root);
  adjust(replacement, moved);
  adjust(root, -moved);
}

Graph translateGraph(const Graph& source, const Translation& translate) {
  Graph result{.name = source.name};
  Builder builder(result);
  std::vector<Value> translated;
  for (const Node& node : source.nodes) {
    std::vector<Value> operands = node.operands;
    for (Value& operand : operands) operand = translated[indexOf(operand)];
    builder.standIn(node);
    const auto original = static_cast<Value>(translated.size());
    translated.push_back(node.primitive() == nullptr ? result.add(node) : translate(builder, original, operands));
    if (!node.tensor.empty()) builder.label(translated.back(), node.tensor);
  }
  for (const auto& [name, value] : source.outputs) {
    builder.setName(name);
    builder.setPlacement(source[value].placement);
    result.outputs.emplace_back(name, builder.cast(translated[indexOf(value)], source[value].type.element));
  }
  return removeDeadCode(std::move(result));
}

}  // namespace poprt::compiler::passes
