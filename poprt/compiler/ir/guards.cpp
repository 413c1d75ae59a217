#include "poprt/compiler/ir/guards.hpp"

#include <map>

namespace poprt::compiler::inline ir {

Guards findGuards(const Graph& graph) {
  std::vector<Guard> guards;
  std::vector<int> depths;
  std::map<std::tuple<int32_t, Value, bool>, int32_t> known;
  const auto within = [&](int32_t parent, Value condition, bool runsIf, int64_t branch) {
    const int depth = parent == Guard::kNone ? 1 : depths[parent] + 1;
    if (depth > kMaxGuardDepth) fail("conditions are nested past the limit of {}", kMaxGuardDepth);
    const auto [entry, isNew] = known.try_emplace({parent, condition, runsIf}, static_cast<int32_t>(guards.size()));
    if (isNew) {
      guards.push_back({parent, static_cast<TensorIndex>(condition), runsIf, branch});
      depths.push_back(depth);
    }
    return entry->second;
  };

  std::vector<std::optional<int32_t>> needed(graph.nodes.size());
  const auto use = [&](Value value, int32_t guard) {
    // A parent comes before its children, so the later of two guards is never around the other.
    for (int32_t other = needed[indexOf(value)].value_or(guard); other != guard;) {
      int32_t& later = guard > other ? guard : other;
      later = guards[later].parent;
    }
    for (int32_t each = guard; each != Guard::kNone; each = guards[each].parent) {
      if (guards[each].condition >= indexOf(value)) guard = guards[each].parent;
    }
    needed[indexOf(value)] = guard;
  };

  for (const Output& output : graph.outputs) use(output.value, Guard::kNone);
  std::vector<int32_t> ofValue(graph.nodes.size());
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const int32_t guard = ofValue[index] = needed[index].value_or(Guard::kNone);
    for (std::size_t operand = 0; operand < node.operands.size(); ++operand) {
      const Choose* choose = operand > 0 ? node.as<Choose>() : nullptr;
      use(node.operands[operand],
          choose == nullptr ? guard : within(guard, node.operands[0], operand == 1, choose->branch));
    }
  }
  return {std::move(guards), std::move(ofValue)};
}

}  // namespace poprt::compiler::inline ir
