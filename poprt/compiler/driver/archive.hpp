// Puts what the back ends have made into one archive.
#pragma once

#include <ostream>

#include "poprt/compiler/cpu/pack_weights.hpp"
#include "poprt/compiler/ir/constant_pool.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/options/progress.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::driver {

/// What the back ends start from. There is one graph, unless models are fused.
struct OptimisedModel {
  std::vector<Graph> graphs;
  std::optional<Packing> packing;
  std::optional<popef::ModelDescription> description;

  std::vector<Requirement> requirements;  // Only if its sizes are open.
  std::string whyNoTilePlan;              // Empty unless importing has ruled one out.
};

/// All that goes into an archive. Large constants are still recipes.
struct CompiledModel {
  popef::Metadata metadata;
  Program program;
  ConstantPool constants;
};

popef::Metadata metadataOf(const OptimisedModel& model, const CompilerOptions& options);

/// A pool with nothing but the graphs' Weight nodes.
ConstantPool replaceableWeightsOf(std::span<const Graph> graphs);

/// Adds a plan, whose constants are in a pool of its own, to a model that has the CPU's program. The archive stores
/// each constant once. So where the CPU has packed one, the plan names that blob, and the device unpacks it for the
/// tiles.
void addTilePlan(TilePlan plan, const ConstantPool& planConstants, const cpu::PackedWeights& packed,
                 CompiledModel& model);

popef::TensorDataInfo blobInfoOf(const CompiledModel& model, const std::string& name, const Constant& constant);

void writeArchive(const CompiledModel& model, const CompilerOptions& options, std::ostream& out,
                  const StageProgress& progress);

}  // namespace poprt::compiler::driver
