// A transform, ReturnLogits, which takes away each Softmax that makes an output of the model.
#include <algorithm>

#include "poprt/compiler/rewrites.hpp"

void poprtRegisterPlugin() {
  using namespace poprt::plugin;  // NOLINT(google-build-using-namespace)
  registerTransform("ReturnLogits", [](Graph& graph) {
    std::vector<Node> nodes = graph.nodes();
    for (Node& node : nodes) {
      const bool makesOutput = std::count(graph.outputs().begin(), graph.outputs().end(), node.outputs.at(0)) > 0;
      if (node.type == "Softmax" && makesOutput) node = {"Identity", node.inputs, node.outputs};
    }
    return nodes;
  });
}
