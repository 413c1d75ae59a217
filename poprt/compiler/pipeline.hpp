#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/progress.hpp"

namespace poprt::compiler {

/// Runs the passes that suit every target, and verifies the graph after each.
Graph runPipeline(Graph graph, const CompilerOptions& options, const StageProgress& progress);

}  // namespace poprt::compiler
