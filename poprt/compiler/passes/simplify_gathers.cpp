#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::passes {
namespace {

std::optional<Value> gatherAsView(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || graph[node.operands[1]].constant() == nullptr) return std::nullopt;

  // Of an open axis, only the gather itself can tell whether an index is in range.
  const int64_t size = graph.typeOf(node.operands[0]).dim(gather->axis);
  Shape indices = graph[node.operands[1]].constant()->values<int64_t>();
  if (indices.empty()) return std::nullopt;
  for (int64_t& index : indices) {
    if (index < -size || index >= size) return decline(node, "its index {} is out of range", index);
    if (index < 0) index += size;
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (std::size_t next = 1; next < indices.size(); ++next) {
    if (indices[next] - indices[next - 1] != step) return decline(node, "its indices are not evenly spaced");
  }
  const Value picked = graph.slice(node.operands[0], gather->axis, indices.at(0), std::ssize(indices), step);
  return graph.reshape(picked, node.type.shape);
}

}  // namespace

Graph simplifyGathers(Graph graph) { return Rewriter::sweep(std::move(graph), gatherAsView); }

}  // namespace poprt::compiler::passes
