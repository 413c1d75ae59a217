// Shard, outline, schedule, split, count.
#include "poprt/compiler/ipu/tile_planner.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>

#include "poprt/compiler/ipu/sharding.hpp"
#include "poprt/compiler/ipu/step_planner.hpp"
#include "poprt/compiler/ipu/tile_schedule.hpp"
#include "poprt/compiler/options/check_options.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/planned_cycles.hpp"
#include "runtime/simulator/poplar_memory.hpp"

namespace poprt::compiler::ipu {

namespace {

PlanOptions planOptionsOf(const CompilerOptions& options) {
  return {.halfPartials = options.partialsType == "half",
          .use128BitConvUnitLoad = options.use128BitConvUnitLoad,
          .enableMultiStageReduce = options.enableMultiStageReduce,
          .enableFastReduce = options.enableFastReduce,
          .batchesPerStep = options.batchesPerStep,
          .numIOTiles = options.numIOTiles,
          .enablePrefetchDatastreams = options.enablePrefetchDatastreams,
          .streamBufferingDepth = options.streamBufferingDepth,
          .groupHostSync = options.groupHostSync,
          .rearrangeStreamsOnHost = options.rearrangeStreamsOnHost,
          .rearrangeAnchorsOnHost = options.rearrangeAnchorsOnHost,
          .numIpus = options.numIpus,
          .enablePipelining = options.enablePipelining,
          .equalStepsShareCode = options.enableOutlining && options.outlineThreshold <= 1,
          .availableMemoryProportion = options.availableMemoryProportion,
          .float8Activations = options.precision == "fp8",
          .refitted = refittedConstantsOf(options)};
}

/// A plan that lacks only its cycles.
struct Attempt {
  TilePlan plan;
  bool fits;

  bool fitsWithPoplar() const {
    if (!fits) return false;
    const simulator::Chip chip(plan);
    return simulator::PoplarMemory(chip, plan, {chip, plan}).peak().margin(chip.target) >= 0;
  }
};

class Planner {
 public:
  Planner(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants)
      : options_(options),
        chip_(simulator::targetNamed(options.ipuVersion), planOptionsOf(options)),
        constants_(constants),
        graphs_(std::move(graphs)) {}

  Attempt asAsked() {
    if (!options_.virtualGraphSplitRatios.empty()) {
      return sharded(options_.numIpus,
                     [&](const Partitioner& each) { return each.divide(options_.virtualGraphSplitRatios); });
    }
    if (isBalanced() && options_.numIpus > 1) return balanced(options_.numIpus);
    std::vector<Graph> graphs = graphs_;
    if (options_.virtualGraphMode == "manual") {
      for (Graph& graph : graphs) graph = settlePlacements(std::move(graph));
    }
    return attempt(std::move(graphs), chip_.options, options_.enableOutlining);
  }

  /// The number that it names has been tried.
  std::string adviceOnIpus(const TilePlan& failed) {
    constexpr int kMostTries = 6;
    const std::vector<int64_t> held = constantBytesOf(chip_, failed);
    const int64_t forConstants =
        ceilDiv(std::reduce(held.begin(), held.end()), chip_.computeTiles() * chip_.target.tileBytes);
    const auto mayFit = [&](int64_t ipus) {
      return std::ranges::all_of(
          partitioners(), [&](const Partitioner& each) { return each.leastTileBytes(ipus) <= chip_.target.tileBytes; });
    };
    if (!mayFit(kMaxIpus)) return formatted("Not even {} IPUs would hold it", kMaxIpus);
    int64_t ipus = std::max({int64_t{2}, forConstants, isBalanced() ? options_.numIpus + 1 : 0});
    for (int tries = 0; ipus <= kMaxIpus && tries < kMostTries; ipus += ipus / 2) {
      if (!mayFit(ipus)) continue;
      if (balanced(ipus).fitsWithPoplar())
        return formatted("It fits on {0} IPUs, with --compiler_options num_ipus={0} virtual_graph_mode=auto", ipus);
      ++tries;
    }
    return "No number of IPUs was found that would hold it";
  }

 private:
  bool isBalanced() const { return options_.virtualGraphMode == "auto" && options_.virtualGraphSplitRatios.empty(); }

  Attempt attempt(std::vector<Graph> graphs, const PlanOptions& planOptions, bool outlines) {
    std::vector<OutlinedGraph> outlined;
    for (Graph& graph : graphs) {
      const std::vector<CodeUse> own(graph.nodes.size());
      outlined.push_back(
          outlines ? outline(std::move(graph), {options_.outlineThreshold, options_.subgraphCopyingStrategy == 1})
                   : OutlinedGraph{std::move(graph), own});
    }
    Attempt result{scheduleForTiles(outlined, {chip_.target, planOptions},
                                    options_.createHostTransferableTensorWithOffset, constants_)};
    result.fits = splitSteps(result.plan, options_);
    return result;
  }

  std::deque<Partitioner>& partitioners() {
    while (partitioners_.size() < graphs_.size()) partitioners_.emplace_back(graphs_[partitioners_.size()], chip_);
    return partitioners_;
  }

  /// A plan for one IPU tells the cycles of each step, whether it fits or not.
  void weighSteps() {
    if (std::exchange(weighed_, true)) return;
    PlanOptions alone = chip_.options;
    alone.numIpus = 1;
    alone.enablePipelining = false;
    for (std::size_t index = 0; index < graphs_.size(); ++index) {
      Graph graph = graphs_[index];
      for (Node& node : graph.nodes) node.placement.reset();
      TilePlan plan = attempt({std::move(graph)}, alone, false).plan;
      simulator::countCycles(plan);
      std::vector<int64_t> cycles;
      for (const StepPlan& step : plan.steps) {
        if (!step.servesHost()) cycles.push_back(step.cycles.total());
      }
      partitioners()[index].setCycles(cycles);
    }
  }

  Attempt sharded(int64_t ipus, const std::function<Partitioner::Starts(const Partitioner&)>& cut) {
    weighSteps();
    std::vector<Graph> graphs;
    for (const Partitioner& each : partitioners()) graphs.push_back(each.place(cut(each), options_.enablePipelining));
    PlanOptions planOptions = chip_.options;
    planOptions.numIpus = ipus;
    return attempt(std::move(graphs), planOptions, options_.enableOutlining);
  }

  /// Balances cycles within a share of each tile, or within as little more as the model needs.
  Attempt balancedWithin(double share, int64_t ipus) {
    return sharded(ipus, [&](const Partitioner& each) {
      return each.balance(ipus, std::max<int64_t>(each.leastTileBytes(ipus), share * chip_.target.tileBytes));
    });
  }

  /// The partitioner does not know the temporaries. It is given less of each tile until the plan fits with Poplar, and
  /// at last balances memory alone. If even that fails, the first plan that fits without Poplar's extras is taken.
  Attempt balanced(int64_t ipus) {
    std::optional<Attempt> fallback;
    for (const double share : {0.85, 0.7, 0.0}) {
      Attempt result = balancedWithin(share, ipus);
      if (result.fitsWithPoplar()) return result;
      if (!fallback || !fallback->fits) fallback = std::move(result);
    }
    return std::move(*fallback);
  }

  const CompilerOptions& options_;
  const simulator::Chip chip_;
  ConstantPool& constants_;
  std::vector<Graph> graphs_;
  std::deque<Partitioner> partitioners_;
  bool weighed_ = false;
};

void warnOfIdleIpus(const TilePlan& plan) {
  std::set<int64_t> used = {0};
  for (const TileMapping& mapping : plan.mappings) used.insert(mapping.ipu);
  if (std::ssize(used) < plan.options.numIpus)
    logging::warn("the model uses only {} of its {} IPUs", used.size(), plan.options.numIpus);
}

void checkPipelineDepth(const TilePlan& plan) {
  int64_t stages = 1;
  for (std::size_t model = 0; model < plan.program.modelCount(); ++model)
    stages = std::max(stages, plan.stageCount(model));
  if (plan.options.batchesPerStep < stages) {
    fail(
        "enablePipelining (enable_pipelining) needs batchesPerStep (batches_per_step) of at least the {} stages, not "
        "{}",
        stages, plan.options.batchesPerStep);
  }
}

std::string adviceOnMemory(Planner& planner, const TilePlan& overflowing, const CureFinder& findCures) {
  if (!findCures) return "To learn what would fit, run poprt report on the ONNX file";
  const auto [flags, hasSmallerBatch] = findCures(overflowing);
  std::vector<std::string> sentences;
  if (!flags.empty()) sentences.push_back("It fits with " + join(flags, ", or with "));
  if (!hasSmallerBatch) sentences.push_back(planner.adviceOnIpus(overflowing));
  return join(sentences, ". ") +
         ". --ipu_version cpu serves it without a tile plan, and --compiler_options "
         "\"engine_options={'debug.allowOutOfMemory':'true'}\" plans it anyway";
}

}  // namespace

bool fitsWithPoplar(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants) {
  return Planner(std::move(graphs), options, constants).asAsked().fitsWithPoplar();
}

TilePlan planTiles(std::vector<Graph> graphs, const CompilerOptions& options, ConstantPool& constants,
                   const CureFinder& findCures) {
  Planner planner(std::move(graphs), options, constants);
  auto [plan, fits] = planner.asAsked();
  checkPipelineDepth(plan);
  const auto allowed = options.engineOptions.find("debug.allowOutOfMemory");
  if (!fits && (allowed == options.engineOptions.end() || allowed->second != "true")) {
    const simulator::Chip chip(plan);
    fail("{}. {}", simulator::MemoryMap(chip, plan).describeOverflow(), adviceOnMemory(planner, plan, findCures));
  }
  warnOfIdleIpus(plan);
  simulator::countCycles(plan);
  verify(plan);
  return std::move(plan);
}

}  // namespace poprt::compiler::ipu
