#include "poprt/compiler/driver/pipeline.hpp"

#include <algorithm>

#include "poprt/compiler/cpu/fuse_quantized.hpp"
#include "poprt/compiler/cpu/pack_weights.hpp"
#include "poprt/compiler/cpu/schedule.hpp"
#include "poprt/compiler/cpu/widen_halves.hpp"
#include "poprt/compiler/driver/batch_size.hpp"
#include "poprt/compiler/driver/calibration.hpp"
#include "poprt/compiler/driver/fusion.hpp"
#include "poprt/compiler/driver/memory_cures.hpp"
#include "poprt/compiler/driver/packing.hpp"
#include "poprt/compiler/ipu/pad_conv_channels.hpp"
#include "poprt/compiler/ipu/step_order.hpp"
#include "poprt/compiler/ipu/take_apart.hpp"
#include "poprt/compiler/ipu/tile_planner.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/options/check_options.hpp"
#include "poprt/compiler/options/pattern_switches.hpp"
#include "poprt/compiler/passes/pass_runner.hpp"
#include "poprt/compiler/passes/passes.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler::driver {

using passes::Pass;
using passes::runPasses;

// The fusions that look for a pattern come before those that would take pieces of it.
Graph findPatterns(Graph graph, const CompilerOptions& options, const StageProgress& progress) {
  const std::vector<Pass> list = {
      {"removeDeadCode", removeDeadCode},
      {"simplifyGathers", passes::simplifyGathers, options.enableGatherSimplifier},
      {"fuseAttention", passes::fuseAttention},
      {"sinkTransposes", passes::sinkTransposes},
      {"fuseLayerNorm", passes::fuseLayerNorm},
      {"fuseGelu", passes::fuseGelu},
      {"fuseEpilogues", passes::fuseEpilogues},
  };
  return runPasses(std::move(graph), list, progress);
}

Graph finishGraph(Graph graph, const CompilerOptions& options, const passes::InputRanges& ranges,
                  const StageProgress& progress) {
  const bool half = options.precision != "fp32";
  const auto toFloat8 = [&](const Graph& source) {
    return passes::convertToFloat8(source, {options.precision == "fp8", options.fp8SkipOpNames, ranges});
  };
  const std::vector<Pass> list = {
      {"destabilizeSoftmax", passes::destabilizeSoftmax, options.enableNonStableSoftmax},
      {"fuseElementwise", passes::fuseElementwise},
      {"convertToHalf", passes::convertToHalf, half},
      {"convertToFloat8", toFloat8, options.precision.starts_with("fp8")},
      {"fuseElementwise", passes::fuseElementwise, half},
  };
  return runPasses(std::move(graph), list, progress);
}

namespace {

Program lowerForCpu(const OptimisedModel& model, ConstantPool& constants, cpu::PackedWeights& packed) {
  const std::vector<Pass> list = {
      {"cpu::packWeights", [&](Graph graph) { return cpu::packWeights(std::move(graph), packed); }},
      {"cpu::widenHalves", cpu::widenHalves},
      {"cpu::fuseQuantized", cpu::fuseQuantized},
  };
  Program program;
  for (const Graph& graph : model.graphs)
    program.append(cpu::schedule(runPasses(graph, list), constants, model.requirements));
  return program;
}

std::vector<Graph> prepareForIpu(std::span<const Graph> graphs, const CompilerOptions& options) {
  const bool halfPartials = options.partialsType == "half";
  ipu::SearchLimits limits{options.timeLimitScheduler, options.swapLimitScheduler};  // For all the graphs together.
  const std::vector<Pass> list = {
      {"ipu::padConvChannels", ipu::padConvChannels,
       patternIsOn(options, kPadConvChannel, options.enablePadConvChannel)},
      {"ipu::takeApartForTiles", [&](Graph graph) { return ipu::takeApartForTiles(std::move(graph), halfPartials); }},
      {"ipu::orderForMemory", [&](Graph graph) { return ipu::orderForMemory(std::move(graph), limits); }},
  };
  std::vector<Graph> prepared;
  for (const Graph& graph : graphs) prepared.push_back(runPasses(graph, list));
  return prepared;
}

/// A tile plan, fused models, replaceable weights and float8's scales all need fixed shapes.
bool mayStayOpen(const Job& job, const CompilerOptions& options) {
  return job.needsValues && !asksForChip(options) && !job.options.enableModelFusion && options.constantWeights &&
         !options.precision.starts_with("fp8");
}

onnx::ImportedModel importWithPatterns(const Source& source, const CompilerOptions& options, onnx::OpenAxes openAxes,
                                       const StageProgress& progress) {
  onnx::ImportedModel imported = onnx::importModel(source.model, source.outputs, options, openAxes);
  std::vector<Requirement> requirements = std::move(imported.graph.requirements);
  const std::vector<Pass> list = {{"confineRequests", passes::confineRequests, imported.packing.has_value()}};
  imported.graph = findPatterns(runPasses(std::move(imported.graph), list), options, progress);
  imported.graph.requirements = std::move(requirements);
  return imported;
}

/// Axes with one name are likely to have one size, but ONNX does not promise it. Attention is fused only if they do, so
/// a model with attention assumes that, and refuses other requests. Any other model takes them. So does one with a
/// branch or a loop, since callers give the inputs of a branch that is not taken any size, usually 0.
onnx::ImportedModel importOpen(const Source& source, const CompilerOptions& options, const StageProgress& progress) {
  onnx::ImportedModel shared = importWithPatterns(source, options, onnx::OpenAxes::kSharedByName, progress);
  const auto has = [&]<typename P>(const P& /*primitive*/) {
    return std::ranges::any_of(shared.graph.nodes, [](const Node& node) { return node.as<P>() != nullptr; });
  };
  if (!shared.inputs.sharesSymbols || ((has(Attention()) || has(CachedAttention())) && !has(Enter()))) return shared;
  try {
    return importWithPatterns(source, options, onnx::OpenAxes::kApart, {});
  } catch (const Error& error) {
    logging::debug("axes with one name must have one size: {}", error.what());
    return shared;
  }
}

/// Adds the graph of the job's next source. `options` are that source's own.
void optimiseNext(const Job& job, const CompilerOptions& options, const StageProgress& progress,
                  OptimisedModel& model) {
  const std::size_t index = model.graphs.size();
  const Source& source = job.sources[index];
  const StageProgress ownProgress = [&](double done) { progress((index + done) / job.sources.size()); };
  onnx::ImportedModel imported = options.pack ? importForPacks(source.model, source.outputs, options, ownProgress)
                                 : mayStayOpen(job, options)
                                     ? importOpen(source, options, ownProgress)
                                     : importWithPatterns(source, options, onnx::OpenAxes::kRefused, ownProgress);
  if (imported.packing && job.options.enableModelFusion) fail("a model for packs cannot be fused");
  refuseToReplace(imported.files, job.destination);
  refuseToReplace(imported.files, job.options.serializedIrDest);
  const bool isAsItCame = !imported.packing && !job.options.enableModelFusion;
  for (const popef::ValueInfo& output : imported.description.outputs) {
    if (!isAsItCame && output.hasParts())
      fail("output '{}' is a {}, so the model cannot be packed or fused", output.name, typeNameOf(output));
  }
  if (isAsItCame) model.description = std::move(imported.description);
  model.requirements = std::move(imported.graph.requirements);
  for (const std::string& warning : imported.warnings) {
    if (!job.isRepeat) logging::warn("{}", warning);
  }
  if (options.ipuVersion != "cpu") model.whyNoTilePlan = imported.whyNotForTiles;
  if (!imported.inputs.flagsToFix.empty()) {
    model.whyNoTilePlan =
        formatted("It has open axes, and a chip needs fixed ones: run poprt report MODEL.onnx {} with your own sizes",
                  imported.inputs.flagsToFix);
  }
  // Calibration data holds requests, which a graph for packs does not take.
  passes::InputRanges ranges =
      options.pack && !options.calibrationInputs.empty()
          ? calibrate(findPatterns(importForCalibration(source.model, source.outputs, options), options, ownProgress),
                      options)
          : calibrate(imported.graph, options);
  if (!job.needsValues) ranges.try_emplace(passes::kOtherProducts, 1);
  model.graphs.push_back(finishGraph(std::move(imported.graph), options, ranges, ownProgress));
  model.packing = std::move(imported.packing);
}

}  // namespace

OptimisedModel optimise(const Job& job, const StageProgress& progress) {
  OptimisedModel model;
  if (!job.options.enableModelFusion) {
    optimiseNext(job, job.options, progress, model);
    return model;
  }
  for (const CompilerOptions& own : optionsForEach(job.sources, job.options)) {
    const std::size_t index = model.graphs.size();
    withContext([&] { return formatted("model {}", index); },
                [&] {
                  checkPrecision(own);
                  optimiseNext(job, own, progress, model);
                });
    addPrefix(fusionPrefix(index), model.graphs.back());
  }
  return model;
}

// Both back ends start from the same graphs and the same replaceable weights, and neither sees what the other makes.
CompiledModel runBackEnds(const OptimisedModel& model, const Job& job) {
  const CompilerOptions& options = job.options;
  const ConstantPool weights = replaceableWeightsOf(model.graphs);
  CompiledModel compiled{.metadata = metadataOf(model, options), .constants = weights};
  // Fused models are often variants of one, with most weights in common.
  if (model.graphs.size() > 1) compiled.constants.shareEqualBytes();

  cpu::PackedWeights packed;
  compiled.program = lowerForCpu(model, compiled.constants, packed);
  compiled.program.whyNoTilePlan = model.whyNoTilePlan;
  if (options.ipuVersion == "cpu" || !model.whyNoTilePlan.empty()) return compiled;

  ConstantPool tileConstants = weights;
  TilePlan plan;
  const int64_t batchSize = model.packing ? model.packing->settings.rows : chosenBatchOf(job);
  // Finding cures takes time, which is wasted on a model that goes on to the CPU.
  const bool needsPlan = asksForChip(options) || !job.needsValues;
  const ipu::CureFinder findCures = std::bind_front(findMemoryCures, std::cref(job), batchSize);
  try {
    plan =
        ipu::planTiles(prepareForIpu(model.graphs, options), options, tileConstants, needsPlan ? findCures : nullptr);
  } catch (const Error& error) {
    if (needsPlan) throw;
    logging::info("compiling for the CPU alone: {}", error.what());
    compiled.program.whyNoTilePlan = error.what();
    return compiled;
  }
  plan.options.batchSize = batchSize;
  addTilePlan(std::move(plan), tileConstants, packed, compiled);
  return compiled;
}

bool fitsWithPoplar(const Job& job) {
  const OptimisedModel model = optimise(job, [](double /*done*/) {});
  ConstantPool constants = replaceableWeightsOf(model.graphs);
  return ipu::fitsWithPoplar(prepareForIpu(model.graphs, job.options), job.options, constants);
}

}  // namespace poprt::compiler::driver
