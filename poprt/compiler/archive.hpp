#pragma once

#include <ostream>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/progress.hpp"

namespace poprt::compiler {

/// Lowers an optimised graph to its target, and writes the result.
void writeArchive(const Graph& graph, const CompilerOptions& options, std::ostream& out, const StageProgress& progress);

}  // namespace poprt::compiler
