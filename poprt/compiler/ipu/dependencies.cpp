#include "poprt/compiler/ipu/dependencies.hpp"

#include <algorithm>
#include <numeric>

#include "poprt/compiler/ir/guards.hpp"

namespace poprt::compiler::ipu {

bool isAlias(const Graph& graph, const Node& node) {
  return node.as<Reshape>() != nullptr && isActivation(graph[node.operands[0]]);
}

std::vector<Value> ownersOf(const Graph& graph) {
  std::vector<Value> owners;
  owners.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes)
    owners.push_back(isAlias(graph, node) ? owners[indexOf(node.operands[0])] : static_cast<Value>(owners.size()));
  return owners;
}

std::vector<Value> primitivesOf(const Graph& graph) {
  std::vector<Value> primitives;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].primitive() != nullptr) primitives.push_back(static_cast<Value>(index));
  }
  return primitives;
}

std::vector<std::vector<Value>> predecessorsOf(const Graph& graph) {
  const auto [guards, guardOf] = findGuards(graph);
  std::vector<std::vector<Value>> predecessors(graph.nodes.size());
  for (const Value value : primitivesOf(graph)) {
    std::vector<Value>& own = predecessors[indexOf(value)] = graph[value].operands;
    for (int32_t guard = guardOf[indexOf(value)]; guard != Guard::kNone; guard = guards[guard].parent)
      own.push_back(static_cast<Value>(guards[guard].condition));
    std::erase_if(own, [&](Value other) { return graph[other].primitive() == nullptr; });
  }
  return predecessors;
}

LiveSizes liveSizesOf(const Graph& graph, const std::function<int64_t(const TensorType&)>& sizeOf) {
  const std::size_t count = graph.nodes.size();
  const std::vector<Value> owners = ownersOf(graph);
  std::vector<std::size_t> first(count, count);
  std::vector<std::size_t> last(count);
  for (const Value value : primitivesOf(graph)) {
    const auto use = [&](Value used) {
      const std::size_t owner = indexOf(owners[indexOf(used)]);
      first[owner] = std::min(first[owner], indexOf(value));
      last[owner] = indexOf(value);
    };
    use(value);
    std::ranges::for_each(graph[value].operands, use);
  }

  LiveSizes live{std::vector<int64_t>(count + 1), std::vector<int64_t>(count + 1)};
  for (std::size_t index = 0; index < count; ++index) {
    if (first[index] == count || !isActivation(graph.nodes[index])) continue;
    const int64_t size = sizeOf(graph.nodes[index].type);
    live.during[first[index]] += size;
    live.before[first[index] + 1] += size;
    for (std::vector<int64_t>* changes : {&live.before, &live.during}) (*changes)[last[index] + 1] -= size;
  }
  for (std::vector<int64_t>* changes : {&live.before, &live.during})
    std::partial_sum(changes->begin(), changes->end(), changes->begin());
  return live;
}

}  // namespace poprt::compiler::ipu
