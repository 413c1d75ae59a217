#include "poprt/compiler/passes/pass_runner.hpp"

#include "runtime/base/text.hpp"

namespace poprt::compiler::passes {
namespace {

// The pass that this thread started last. Keeping it here spares each rule and helper a parameter for its name.
thread_local std::string_view runningPass = "a pass";

}  // namespace

Graph runPasses(Graph graph, std::span<const Pass> list, const StageProgress& progress) {
  for (std::size_t index = 0; index < list.size(); ++index) {
    if (progress) progress(static_cast<double>(index) / static_cast<double>(list.size()));
    const Pass& pass = list[index];
    if (!pass.enabled) continue;
    runningPass = pass.name;
    withContext([&] { return formatted("pass {}", pass.name); },
                [&] {
                  graph = pass.run(std::move(graph));
                  verify(graph);
                });
    logging::debug("{} nodes after {}", graph.nodes.size(), pass.name);
    if (logging::getLogLevel() == logging::Level::Trace) logging::trace("\n{}", toText(graph));
  }
  return graph;
}

void logDeclined(const Node& node, const std::string& reason) {
  logging::debug("{} declined node '{}': {}", runningPass, printable(node.name), printable(reason));
}

}  // namespace poprt::compiler::passes
