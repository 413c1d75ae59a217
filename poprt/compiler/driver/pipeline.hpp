// The stages of compiling, in their order:
//
//   import -> findPatterns -> packing, if asked for -> finishGraph -+-> the CPU's back end -+-> archive
//                                                                   +-> the IPU's back end -+
#pragma once

#include "poprt/compiler/driver/archive.hpp"
#include "poprt/compiler/driver/job.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::driver {

/// The passes that suit every target, in two halves with packing between them.
Graph findPatterns(Graph graph, const CompilerOptions& options, const StageProgress& progress);
Graph finishGraph(Graph graph, const CompilerOptions& options, const passes::InputRanges& ranges,
                  const StageProgress& progress);

/// All that comes before the fork.
OptimisedModel optimise(const Job& job, const StageProgress& progress);

/// The fork: lowers the graphs once for the CPU, and once for the tiles if the target has them. A model that
/// cannot be planned for them fails only if a chip or a report was asked for.
CompiledModel runBackEnds(const OptimisedModel& model, const Job& job);

/// Goes only as far as it takes to know whether the model fits on its chips, with Poplar too.
bool fitsWithPoplar(const Job& job);

}  // namespace poprt::compiler::driver
