#include "poprt/compiler/plan/tile_planner.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/plan/split_search.hpp"
#include "poprt/compiler/plan/take_apart.hpp"
#include "poprt/compiler/plan/tile_arena.hpp"
#include "poprt/compiler/plan/tile_schedule.hpp"
#include "runtime/base/parallel.hpp"
#include "runtime/ipu/expand.hpp"

namespace poprt::compiler {
namespace {

using ipu::Chip;
using ipu::SplitStep;

/// Expanding a plan takes time in step with its size, so one that is allowed to overflow may not do so without bound.
constexpr int64_t kMaxOverflow = 64;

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
          .rearrangeAnchorsOnHost = options.rearrangeAnchorsOnHost};
}

/// Calls `work(step)` in parallel for one step of each key, and gives each step the result for its key.
template <typename Result>
std::vector<Result> onceForEachKey(const std::vector<std::string>& keys, const auto& work) {
  std::map<std::string_view, std::size_t> firstWithKey;
  std::vector<std::size_t> distinct;
  for (std::size_t step = 0; step < keys.size(); ++step) {
    if (firstWithKey.try_emplace(keys[step], step).second) distinct.push_back(step);
  }
  std::vector<Result> results(keys.size());
  base::parallelFor(std::ssize(distinct),
                    [&](int64_t index, int) { results[distinct[index]] = work(distinct[index]); });
  for (std::size_t step = 0; step < keys.size(); ++step) results[step] = results[firstWithKey.at(keys[step])];
  return results;
}

/// Keeps three significant bits, so that equal steps with nearly equal room are planned once.
int64_t coarsened(int64_t bytes) {
  const int64_t unit = std::max<int64_t>(1, std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return bytes / unit * unit;
}

class Planner {
 public:
  Planner(const Chip& chip, TilePlan plan, double memoryProportion)
      : chip_(chip),
        plan_(std::move(plan)),
        gaps_(placeInTileArena(chip, plan_)),
        productBytes_(static_cast<int64_t>(memoryProportion * chip.target.tileBytes)) {
    for (std::size_t step = 0; step < plan_.steps.size(); ++step)
      signatures_.push_back(SplitStep(chip, plan_, step).signature());
  }

  TilePlan plan(bool allowOutOfMemory) && {
    // How much code there is depends on the splits, and they on the room that it leaves. A guess that was too low
    // shows.
    const int64_t withoutCode = chip_.target.tileBytes - std::ranges::max(constantBytesOf(chip_, plan_));
    const int64_t guess = chip_.target.tileBytes / 32;
    splitSteps(withoutCode - guess);
    if (const ipu::MemoryMap first(chip_, plan_); !first.fits() && first.codeBytes() > guess) {
      splitSteps(withoutCode - first.codeBytes() - first.codeBytes() / 8);
    }

    const ipu::MemoryMap memory(chip_, plan_);
    if (!memory.fits() && !allowOutOfMemory) fail("{}", memory.describeOverflow());
    if (const int64_t needed = std::ranges::max(memory.tileBytes()); needed > kMaxOverflow * chip_.target.tileBytes) {
      fail(
          "Out of memory on tile {}: {} bytes needed, which is past the limit of {} times a tile's memory for "
          "debug.allowOutOfMemory; use --ipu_version cpu",
          memory.fullestTile(), needed, kMaxOverflow);
    }
    countCycles(memory);
    verify(plan_);
    return std::move(plan_);
  }

 private:
  /// Each step's temporaries go in the largest space that its live tensors leave below `arenaBytes`.
  void splitSteps(int64_t arenaBytes) {
    std::vector<int64_t> budgets;
    std::vector<std::string> keys;
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      const int64_t room = std::max(gaps_[step].largest.size(), arenaBytes - gaps_[step].top);
      const bool isProduct = epilogueOf(plan_.program.steps[step].primitive) != nullptr;
      // Where the tensors alone overflow, nothing is gained by a slow plan.
      const int64_t usable = arenaBytes < plan_.program.arenaBytes ? chip_.target.tileBytes / 2 : coarsened(room);
      budgets.push_back(isProduct ? std::min(usable, productBytes_) : usable);
      keys.push_back(formatted("{} {}", signatures_[step], budgets.back()));
    }
    const auto splits = onceForEachKey<Split>(
        keys, [&](std::size_t step) { return searchSplit(SplitStep(chip_, plan_, step), budgets[step]); });
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      const auto [largest, top] = gaps_[step];
      plan_.steps[step].split = splits[step];
      plan_.steps[step].scratchOffset =
          SplitStep(chip_, plan_, step).scratchBytes(splits[step]) <= largest.size() ? largest.begin : top;
    }
  }

  /// The search only estimates. What is reported is the cost of the very instructions that the tile machine would run.
  void countCycles(const ipu::MemoryMap& memory) {
    std::vector<std::string> keys;
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      const Split& split = plan_.steps[step].split;
      keys.push_back(signatures_[step] + toString(split.perTile) + toString(split.perPass));
    }
    const ipu::Expander expander(chip_, plan_, memory);
    const auto cycles = onceForEachKey<Cycles>(keys, [&](std::size_t step) {
      Cycles sum;
      expander.expand(step, [&](const ipu::TileInstruction& instruction) { sum += cyclesOf(chip_, instruction); });
      return sum;
    });
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) plan_.steps[step].cycles = cycles[step];
  }

  const Chip& chip_;
  TilePlan plan_;
  std::vector<FreeSpace> gaps_;
  int64_t productBytes_;
  std::vector<std::string> signatures_;
};

}  // namespace

TilePlan planTiles(std::span<const Graph> graphs, const CompilerOptions& options, ConstantPool& constants) {
  const Chip chip(ipu::targetNamed(options.ipuVersion), planOptionsOf(options));
  std::vector<Graph> parts;
  for (const Graph& graph : graphs) {
    parts.push_back(
        takeApartForTiles(options.enablePadConvChannel ? padConvChannels(graph) : graph, chip.options.halfPartials));
    verify(parts.back());
  }
  TilePlan schedule = scheduleForTiles(parts, chip, options.createHostTransferableTensorWithOffset, constants);
  const auto allowed = options.engineOptions.find("debug.allowOutOfMemory");
  return Planner(chip, std::move(schedule), options.availableMemoryProportion)
      .plan(allowed != options.engineOptions.end() && allowed->second == "true");
}

}  // namespace poprt::compiler
