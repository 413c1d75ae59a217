#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/progress.hpp"

namespace poprt::compiler {

/// The passes that suit every target, in two halves with packing between them. The graph is verified after each pass.
Graph findPatterns(Graph graph, const CompilerOptions& options, const StageProgress& progress);
Graph finishGraph(Graph graph, const CompilerOptions& options, const StageProgress& progress);

}  // namespace poprt::compiler
