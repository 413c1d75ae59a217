#include "poprt/compiler/ir/graph.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::compiler::inline ir {
namespace {

void verifyNode(const Graph& graph, std::size_t index) {
  const Node& node = graph.nodes[index];
  checkType(node.type);
  for (const Value operand : node.operands) {
    if (indexOf(operand) >= index) fail("it uses %{} before its definition", indexOf(operand));
  }
  if (node.primitive() == nullptr && !node.operands.empty()) fail("only a primitive takes operands");

  TensorType expected = node.type;
  if (const Primitive* primitive = node.primitive()) expected = infer(*primitive, graph.typesOf(node.operands));
  if (const Constant* constant = node.constant()) expected = constant->type();
  if (node.type != expected) fail("its type is {}, but should be {}", toString(node.type), toString(expected));
}

Graph withNodes(Graph graph, const std::vector<Value>& values) {
  Graph result{.name = std::move(graph.name), .outputs = std::move(graph.outputs)};
  std::vector<Value> moved(graph.nodes.size());
  for (const Value value : values) {
    Node& node = graph.nodes[indexOf(value)];
    for (Value& operand : node.operands) operand = moved[indexOf(operand)];
    moved[indexOf(value)] = result.add(std::move(node));
  }
  for (Output& output : result.outputs) output.value = moved[indexOf(output.value)];
  return result;
}

}  // namespace

std::vector<TensorType> Graph::typesOf(const std::vector<Value>& values) const {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back((*this)[value].type);
  return types;
}

std::vector<int> countUses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  std::vector<std::size_t> bodyStarts = {0};
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const Value operand : node.operands) uses[indexOf(operand)] += indexOf(operand) < bodyStarts.back() ? 2 : 1;
    if (!node.isPinned) continue;
    ++uses[index];
    if (node.as<Enter>() != nullptr) bodyStarts.push_back(index);
    if (node.as<Leave>() != nullptr) bodyStarts.pop_back();
  }
  for (const Output& output : graph.outputs) ++uses[indexOf(output.value)];
  return uses;
}

bool variesByRequest(const Node& node) {
  const Primitive* primitive = node.primitive();
  return primitive == nullptr ? node.isInput() : controlOf(*primitive) != nullptr || hasOpenSizes(*primitive);
}

std::vector<bool> findKnownOnLoading(const Graph& graph, std::vector<bool> known) {
  while (known.size() < graph.nodes.size()) {
    const Node& node = graph.nodes[known.size()];
    known.push_back(!variesByRequest(node) &&
                    std::ranges::all_of(node.operands, [&](Value operand) { return known[indexOf(operand)]; }));
  }
  return known;
}

Graph removeDeadCode(Graph graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const Output& output : graph.outputs) live[indexOf(output.value)] = true;
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    live[index] = live[index] || graph.nodes[index].isPinned;
    if (!live[index]) continue;
    for (const Value operand : graph.nodes[index].operands) live[indexOf(operand)] = true;
  }

  std::vector<Value> kept;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (live[index] || graph.nodes[index].isInput()) kept.push_back(static_cast<Value>(index));
  }
  if (kept.size() == graph.nodes.size()) return graph;
  return withNodes(std::move(graph), kept);
}

Graph reordered(Graph graph, const std::vector<Value>& order) {
  std::vector<Value> all;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].primitive() == nullptr) all.push_back(static_cast<Value>(index));
  }
  all.insert(all.end(), order.begin(), order.end());
  return withNodes(std::move(graph), all);
}

void verify(const Graph& graph) {
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    withContext([&] { return formatted("%{} {}", index, inQuotes(graph.nodes[index].name)); },
                [&] { verifyNode(graph, index); });
  }
  for (const Output& output : graph.outputs) {
    if (indexOf(output.value) >= graph.nodes.size()) fail("output '{}' is not defined", output.name);
  }
}

}  // namespace poprt::compiler::inline ir
