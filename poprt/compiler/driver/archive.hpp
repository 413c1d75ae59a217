#pragma once

#include <ostream>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/plan/constant_pool.hpp"
#include "poprt/compiler/progress.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler {

/// All that goes into an archive. Large constants are still recipes.
struct CompiledModel {
  popef::Metadata metadata;
  Program program;
  ConstantPool constants;
};

/// The fork: lowers optimised graphs once for the CPU, and once for the tiles if the target has them. There is one
/// graph unless models are fused.
CompiledModel lower(std::span<const Graph> graphs, const std::optional<Packing>& packing,
                    const CompilerOptions& options);

void writeArchive(const CompiledModel& model, const CompilerOptions& options, std::ostream& out,
                  const StageProgress& progress);

}  // namespace poprt::compiler
