#include "poprt/compiler/pipeline.hpp"

#include "poprt/compiler/import/importer.hpp"
#include "poprt/compiler/passes/passes.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler {
namespace {

struct Pass {
  std::string_view name;
  std::function<Graph(Graph)> run;
  bool enabled = true;
};

Graph runPasses(Graph graph, const std::vector<Pass>& passes, const StageProgress& progress) {
  for (double done = 0; const Pass& pass : passes) {
    progress(done++ / static_cast<double>(passes.size()));
    if (!pass.enabled) continue;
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

}  // namespace

// The fusions that look for a pattern come before those that would take pieces of it.
Graph findPatterns(Graph graph, const CompilerOptions& options, const StageProgress& progress) {
  const std::vector<Pass> passes = {
      {"removeDeadCode", removeDeadCode}, {"simplifyGathers", simplifyGathers, options.enableGatherSimplifier},
      {"fuseAttention", fuseAttention},   {"sinkTransposes", sinkTransposes},
      {"fuseLayerNorm", fuseLayerNorm},   {"fuseGelu", fuseGelu},
      {"fuseEpilogues", fuseEpilogues},
  };
  return runPasses(std::move(graph), passes, progress);
}

Graph finishGraph(Graph graph, const CompilerOptions& options, const StageProgress& progress) {
  const bool half = options.precision != "fp32";
  const auto toFloat8 = [&](const Graph& source) {
    return convertToFloat8(source, {options.precision == "fp8", options.fp8SkipOpNames,
                                    valuesOfInputs(source, options.calibrationInputs)});
  };
  const std::vector<Pass> passes = {
      {"destabilizeSoftmax", destabilizeSoftmax, options.enableNonStableSoftmax},
      {"fuseElementwise", fuseElementwise},
      {"convertToHalf", convertToHalf, half},
      {"convertToFloat8", toFloat8, options.precision.starts_with("fp8")},
      {"fuseElementwise", fuseElementwise, half},
  };
  return runPasses(std::move(graph), passes, progress);
}

}  // namespace poprt::compiler
