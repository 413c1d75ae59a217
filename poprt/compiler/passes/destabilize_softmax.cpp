#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {

Graph destabilizeSoftmax(Graph graph) {
  for (Node& node : graph.nodes) {
    Primitive* primitive = std::get_if<Primitive>(&node.definition);
    if (auto* softmax = std::get_if<Softmax>(primitive)) softmax->stable = false;
    if (auto* attention = std::get_if<Attention>(primitive)) attention->stable = false;
    if (auto* packed = std::get_if<PackedAttention>(primitive)) packed->each.stable = false;
  }
  return graph;
}

}  // namespace poprt::compiler::passes
