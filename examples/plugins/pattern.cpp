// A pattern, ReluToLeakySquare, which gives each Relu of float32 to the operator of operator.cpp.
#include "poprt/compiler/rewrites.hpp"

void poprtRegisterPlugin() {
  using namespace poprt::plugin;  // NOLINT(google-build-using-namespace)
  registerPattern("ReluToLeakySquare", [](Graph& graph, const Node& node) -> std::optional<std::vector<Node>> {
    if (node.type != "Relu") return std::nullopt;
    const std::optional<popef::TensorInfo> type = graph.typeOf(node.inputs.at(0));
    if (!type || type->dataType() != popef::DataType::F32) return std::nullopt;
    return std::vector{Node{"LeakySquare", node.inputs, node.outputs, {{"alpha", 0.0F}}, "example", node.name}};
  });
}
