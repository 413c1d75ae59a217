// Chooses how one step of a model is divided among the IPU's tiles.
//
// A step is a nest of loops; a matmul has rows, depth and columns. A Split gives two sizes for each loop:
//
//   perTile   how much of the loop one tile owns. The tiles form a grid over the loops.
//   perPass   how much of that the tile handles at once. Several passes need less temporary memory, but more cycles.
//
// Splitting the depth, the loop that is summed over, leaves partial sums on several tiles, which must then be combined.
//
// The search wants the fewest cycles within a budget of temporary memory on each tile:
//
// 1. List the grids that the chip has tiles for, and estimate the cycles of each in a single pass. Keep the best 400.
// 2. From the fastest on, add passes to each grid until it fits the budget, and keep the best.
// 3. Stop at the first grid that is no faster than the best even in a single pass, since passes only add cycles.
// 4. If no grid could be made to fit, double the budget and go back to 2.
//
// The cycles here are estimates from a formula for the busiest tile. The exact count comes later, for the winner alone.
#include "poprt/compiler/ipu/split_search.hpp"

#include <algorithm>
#include <limits>

namespace poprt::compiler::ipu {
namespace {

using namespace program;  // NOLINT(google-build-using-namespace)
using simulator::SplitStep;

// These bound the time that compiling and simulating take.
constexpr int64_t kMaxPasses = 64;
constexpr std::size_t kMaxGridsTried = 400;

class SplitSearch {
 public:
  explicit SplitSearch(const SplitStep& step)
      : step_(step),
        chip_(step.chip),
        rule_(step.rule),
        loopCount_(static_cast<int>(rule_.loops.size())),
        vertex_(chip_, step.step.primitive, step.operands, rule_, step.ragged) {
    for (int loop = 0; loop < loopCount_; ++loop) {
      grains_.push_back(vertex_.grain(loop));
      if (loop != step.depthLoop) neighbourLoop_ = loop;
    }
  }

  /// If nothing fits, the budget doubles until something does. The plan then overflows, and can report by how much.
  Split fastestWithin(int64_t budget) {
    const std::span<const Grid> grids = promisingGrids();
    for (budget = std::max<int64_t>(budget, TileMapping::kWordBytes);; budget *= 2) {
      std::optional<Split> best;
      double bestCycles = std::numeric_limits<double>::infinity();
      for (const Grid& grid : grids) {
        if (grid.cycles >= bestCycles) break;
        Split split = inOnePass(grid);
        if (!addPassesToFit(split, budget) || estimateCycles(split) >= bestCycles) continue;
        bestCycles = estimateCycles(split);
        best = std::move(split);
      }
      if (best) return *best;
    }
  }

  /// A gather normally has every tile search its part of the table for every index. Instead, one tile can fetch just
  /// the rows that it needs, by dynamic lookups. Those run one after another, and so win only if they are few. Returns
  /// that split if it fits the budget and beats `rival`.
  std::optional<Split> lookupsIfFaster(const Split& rival, int64_t budget) const {
    const Shape whole = simulator::extentsOf(rule_);
    const Split lookups{whole, whole, true};
    // A gather's data is a stack of tables, one for each position along the axes before the gathered one. Its loops
    // are the tables, their rows, the indices, and the elements of a row. A step's result is never empty.
    const int64_t lookupCount = rule_.loops[0].extent * rule_.loops[2].extent;
    const TensorType& table = step_.operands[0];
    const TensorType& indices = step_.operands[1];
    if (lookupCount > kMaxLookups || table.count() == 0 || step_.scratchBytes(lookups) > budget) return std::nullopt;

    const auto toOrFromOneTile = [&](const TensorType& type) {
      return chip_.target.syncCycles + exchangeCycles(static_cast<double>(type.bytes()), true);
    };
    const double cycles = toOrFromOneTile(indices) +
                          lookupCount * simulator::lookupCycles(chip_, step_.result.bytes() / lookupCount).total() +
                          toOrFromOneTile(step_.result);
    return cycles < estimateCycles(rival) ? std::optional(lookups) : std::nullopt;
  }

 private:
  /// One choice of perTile for all loops, with its cost in a single pass. Grids sort by speed.
  struct Grid {
    double cycles;
    int64_t scratchBytes;
    std::size_t firstSize;  // Where its perTile starts in `gridSizes_`. There are too many grids for a vector each.

    auto operator<=>(const Grid&) const = default;
  };

  Split inOnePass(const Grid& grid) const {
    const Shape sizes(gridSizes_.begin() + grid.firstSize, gridSizes_.begin() + grid.firstSize + loopCount_);
    return {sizes, sizes};
  }

  /// The fastest grids, in order. All of them may be too large however many passes they get, so the last place goes to
  /// the remaining grid that needs the least memory.
  std::span<const Grid> promisingGrids() {
    Split split{Shape(loopCount_), Shape(loopCount_)};
    listGrids(0, chip_.computeTiles(), split);
    const std::size_t count = std::min(kMaxGridsTried, grids_.size());
    std::ranges::partial_sort(grids_, grids_.begin() + count);
    const auto last = grids_.begin() + (count - 1);
    std::iter_swap(last, std::ranges::min_element(last, grids_.end(), {}, &Grid::scratchBytes));
    return std::span(grids_).first(count);
  }

  /// The size of one part when `whole` of a loop is cut into `parts`, in whole grains where there is room for that.
  int64_t partSize(int loop, int64_t whole, int64_t parts) const {
    return std::clamp<int64_t>(roundUp(ceilDiv(whole, parts), grains_[loop]), 1, std::max<int64_t>(whole, 1));
  }

  /// Lists the grids that have the sizes in `split` for the loops before `loop`, and divide the others among `tiles`.
  void listGrids(int loop, int64_t tiles, Split& split) {  // NOLINT(misc-no-recursion): once for each loop.
    if (loop == loopCount_) {
      grids_.push_back({estimateCycles(split), step_.scratchBytes(split), gridSizes_.size()});
      gridSizes_.insert(gridSizes_.end(), split.perTile.begin(), split.perTile.end());
      return;
    }
    // The number of parts grows geometrically. For a matmul or a convolution it grows by a twelfth, unless there are
    // too many loops for so fine a search. Other steps cost nearly the same however they are cut, so it grows by half.
    const bool isProduct = epilogueOf(step_.step.primitive) != nullptr;  // Only those two have an epilogue.
    const int64_t growthDivisor = isProduct && loopCount_ <= 6 ? 12 : 2;
    const int64_t extent = rule_.loops[loop].extent;
    const int64_t smallest = partSize(loop, extent, tiles);
    for (int64_t parts = 1, previous = 0; previous != smallest; parts += 1 + parts / growthDivisor) {
      const int64_t size = partSize(loop, extent, std::min(parts, tiles));
      if (size == previous) continue;  // Rounding gave the same size again.
      previous = split.perTile[loop] = split.perPass[loop] = size;
      listGrids(loop + 1, tiles / step_.parts(split, loop), split);
    }
  }

  /// The split with enough more passes along a loop to make each of them smaller.
  Split withMorePasses(Split split, int loop) const {
    const int64_t before = split.perPass[loop];
    for (int64_t passes = SplitStep::passes(split, loop); split.perPass[loop] >= before;) {
      passes += 1 + passes / 4;
      split.perPass[loop] = partSize(loop, split.perTile[loop], passes);
    }
    return split;
  }

  /// Greedily adds passes, each time along the loop where they cost the fewest cycles for each byte that they free.
  /// Returns false if the split cannot be made to fit.
  bool addPassesToFit(Split& split, int64_t budget) const {
    for (int64_t bytes = step_.scratchBytes(split); bytes > budget; bytes = step_.scratchBytes(split)) {
      const double cyclesBefore = estimateCycles(split);
      std::optional<Split> best;
      double bestCyclesPerByte = 0;
      for (int loop = 0; loop < loopCount_; ++loop) {
        // Each pass finishes its part of the result, so a tile's depth cannot be divided among passes.
        if (loop == step_.depthLoop || split.perPass[loop] <= grains_[loop]) continue;
        Split candidate = withMorePasses(split, loop);
        const int64_t freed =
            bytes - std::max(budget, step_.scratchBytes(candidate));  // Going below the budget gains nothing.
        if (freed <= 0 || step_.passCount(candidate) > kMaxPasses) continue;
        const double cyclesPerByte = (estimateCycles(candidate) - cyclesBefore) / static_cast<double>(freed);
        if (best && cyclesPerByte >= bestCyclesPerByte) continue;
        best = std::move(candidate);
        bestCyclesPerByte = cyclesPerByte;
      }
      if (!best) return false;
      split = std::move(*best);
    }
    return true;
  }

  double exchangeCycles(double bytes, bool isRelayout = false) const {
    return chip_.exchangeCycles(bytes / chip_.target.exchangeWordBytes, isRelayout);
  }

  /// The cycles of one pass's exchange between the tiles that store a tensor and those that compute with it. The busier
  /// end sets the pace: a computing tile, which moves `computingElements`, or a storing tile.
  double transferCycles(const Split& split, const Region& region, const TileMapping& mapping, int64_t elementSize,
                        double computingElements, bool isRelayout) const {
    // A storing tile holds one chunk of the flat tensor, of `mapping.perTile` elements, and at worst moves all of it in
    // each pass. Along an axis, a computing tile owns `owned` positions, each `axis.stride` elements apart, and touches
    // `reach` of them in one pass. If all that it owns fits in a chunk, each pass needs only that fraction of the
    // chunk.
    auto storingElements = static_cast<double>(mapping.perTile);
    for (const Access& axis : region.axes) {
      if (axis.loop == Access::kWhole) continue;
      const int64_t owned = split.perTile[axis.loop] * axis.scale;
      if (owned * axis.stride <= mapping.perTile)
        storingElements *= static_cast<double>(axis.reach(split.perPass[axis.loop])) / owned;
    }
    return exchangeCycles(std::max(computingElements, storingElements) * elementSize, isRelayout);
  }

  /// Each pass fetches the operands, computes a block of the result, combines any partial sums, and stores the block.
  double estimateCycles(const Split& split) const {
    const simulator::Target& target = chip_.target;
    double pass = 2.0 * target.syncCycles + vertex_.cycles(split.perPass);  // One sync to fetch, and one to store.

    for (std::size_t operand = 0; operand < rule_.operands.size(); ++operand) {
      const Region& region = rule_.operands[operand];
      // Two neighbouring tiles that need the same data receive it together, at twice the rate.
      const bool paired = step_.parts(split, neighbourLoop_) % 2 == 0 && !region.follows(neighbourLoop_);
      pass += transferCycles(split, region, step_.mappingOfOperand(operand), step_.operands[operand].elementSize(),
                             region.mostElements(split.perPass) / (paired ? 2.0 : 1.0), step_.fetchingIsRelayout());
    }

    // In each stage of combining, a tile receives a slice of `fanIn` partial sums, and keeps only their sum.
    const simulator::Combining combining = step_.combining(split);
    double partialBytes = combining.stages == 0 ? 0 : step_.blockBytes(split);
    for (int stage = 0; stage < combining.stages; ++stage, partialBytes /= combining.fanIn) {
      const double received = std::max<double>(partialBytes, combining.fanIn * TileMapping::kWordBytes);
      pass +=
          target.syncCycles + exchangeCycles(received) + target.vertexCycles + received * chip_.reduceCyclesPerByte();
    }

    const double stored = static_cast<double>(rule_.result.mostElements(split.perPass)) / step_.depthParts(split);
    pass += transferCycles(split, rule_.result, step_.mappingOfResult(), step_.result.elementSize(), stored,
                           step_.storingIsRelayout());
    return pass * step_.passCount(split);
  }

  const SplitStep& step_;
  const simulator::Chip& chip_;
  const TilingRule& rule_;
  int loopCount_;
  simulator::VertexModel vertex_;  // The cycles of one tile's arithmetic.
  Shape grains_;                   // For each loop, the multiple in which a tile's arithmetic units work.
  int neighbourLoop_ = 0;          // The loop along which neighbouring tiles differ: the last, apart from the depth.
  std::vector<Grid> grids_;
  Shape gridSizes_;
};

}  // namespace

Split searchSplit(const SplitStep& step, int64_t budget, bool mayLookUp) {
  if (step.rule.loops.empty()) return {};
  // For an elementwise step, nothing beats computing each element on the tile that will store it. A small temporary is
  // allowed for that even where the budget has no room.
  if (step.rule.isPointwise) {
    constexpr int64_t kNegligibleBytes = 1024;
    const Shape chunk = {std::min(step.mappingOfResult().perTile, step.result.count())};
    if (Split inPlace{chunk, chunk}; step.scratchBytes(inPlace) <= std::max(budget, kNegligibleBytes)) return inPlace;
  }
  SplitSearch search(step);
  const Split best = search.fastestWithin(budget);
  return mayLookUp ? search.lookupsIfFaster(best, budget).value_or(best) : best;
}

}  // namespace poprt::compiler::ipu
