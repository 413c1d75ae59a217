// Every way to share the loops among the tiles is priced by a formula for its busiest tile. Passes only ever add
// cycles, so the ways are then taken from the cheapest on, and each is cut into passes until it fits.
#include "poprt/compiler/plan/split_search.hpp"

#include <algorithm>
#include <limits>

namespace poprt::compiler {
namespace {

using namespace program;  // NOLINT(google-build-using-namespace)
using sim::SplitStep;

constexpr int64_t kMaxPasses = 64;
constexpr std::size_t kMaxWaysTried = 400;

class Search {
 public:
  explicit Search(const SplitStep& step)
      : step_(step),
        chip_(step.chip),
        rule_(step.rule),
        loops_(static_cast<int>(rule_.loops.size())),
        vertex_(chip_, step.step.primitive, step.operands, rule_) {
    for (int loop = 0; loop < loops_; ++loop) {
      grains_.push_back(vertex_.grain(loop));
      if (loop != step.depthLoop) fastestLoop_ = loop;
    }
  }

  Split run(int64_t budget) {
    Split split{Shape(loops_), Shape(loops_)};
    enumerate(0, chip_.computeTiles(), split);
    const auto tried = std::min(kMaxWaysTried, ways_.size());
    std::ranges::partial_sort(ways_, ways_.begin() + tried);
    // The cheapest ways may all be too large, however they are cut. The smallest is always worth a try.
    std::iter_swap(ways_.begin() + (tried - 1),
                   std::ranges::min_element(ways_.begin() + (tried - 1), ways_.end(), {}, &Way::bytes));

    for (budget = std::max<int64_t>(budget, Home::kWordBytes);; budget *= 2) {
      std::optional<Split> best;
      double bestCycles = std::numeric_limits<double>::infinity();
      for (const Way& way : std::span(ways_).first(tried)) {
        if (way.cycles >= bestCycles) break;
        split.perTile = split.perPass = Shape(sizes_.begin() + way.first, sizes_.begin() + way.first + loops_);
        if (!cutToFit(split, budget) || cycles(split) >= bestCycles) continue;
        best = split;
        bestCycles = cycles(split);
      }
      if (best) return *best;
    }
  }

  /// A gather's lookups go one at a time, and so beat a search of the whole table only if they are few.
  Split orLookups(const Split& searching, int64_t budget) const {
    Split lookups{.looksUp = true};
    for (const Loop& loop : rule_.loops) lookups.perTile.push_back(loop.extent);
    lookups.perPass = lookups.perTile;
    const int64_t count = rule_.loops[0].extent * rule_.loops[2].extent;
    if (count > kMaxLookups || step_.operands[0].count() == 0 || step_.scratchBytes(lookups) > budget) return searching;
    const auto toOrFromOneTile = [&](const TensorType& type) {
      return chip_.target.syncCycles +
             chip_.exchangeCycles(static_cast<double>(type.bytes()) / chip_.target.exchangeWordBytes);
    };
    const double total = toOrFromOneTile(step_.operands[1]) +
                         count * sim::lookupCycles(chip_, step_.result.bytes() / count).total() +
                         toOrFromOneTile(step_.result);
    return total < cycles(searching) ? lookups : searching;
  }

 private:
  struct Way {
    double cycles;
    int64_t bytes;
    std::size_t first;  // Its sizes in `sizes_`.

    auto operator<=>(const Way&) const = default;
  };

  /// The size of a part when `whole` of a loop is cut in `parts`.
  int64_t sizeFor(int loop, int64_t whole, int64_t parts) const {
    return std::clamp<int64_t>(roundUp(ceilDiv(whole, parts), grains_[loop]), 1, std::max<int64_t>(whole, 1));
  }

  void enumerate(int loop, int64_t tiles, Split& split) {  // NOLINT(misc-no-recursion): once for each loop.
    if (loop == loops_) {
      ways_.push_back({cycles(split), step_.scratchBytes(split), sizes_.size()});
      sizes_.insert(sizes_.end(), split.perTile.begin(), split.perTile.end());
      return;
    }
    // A product is worth a fine search. Other steps cost nearly the same however they are cut.
    const int64_t coarseness = epilogueOf(step_.step.primitive) != nullptr && loops_ <= 6 ? 12 : 2;
    int64_t previous = 0;
    for (int64_t parts = 1; previous != sizeFor(loop, rule_.loops[loop].extent, tiles);
         parts += 1 + parts / coarseness) {
      const int64_t size = sizeFor(loop, rule_.loops[loop].extent, std::min(parts, tiles));
      if (std::exchange(previous, size) == size) continue;
      split.perTile[loop] = split.perPass[loop] = size;
      enumerate(loop + 1, tiles / step_.parts(split, loop), split);
    }
  }

  /// Adds passes, each time along the loop where they free the most memory for their cycles.
  bool cutToFit(Split& split, int64_t budget) const {
    for (int64_t bytes = step_.scratchBytes(split); bytes > budget; bytes = step_.scratchBytes(split)) {
      const double before = cycles(split);
      std::optional<Split> best;
      double bestPrice = 0;
      for (int loop = 0; loop < loops_; ++loop) {
        if (loop == step_.depthLoop || split.perPass[loop] <= grains_[loop]) continue;
        Split cut = split;
        for (int64_t passes = SplitStep::passes(split, loop); cut.perPass[loop] >= split.perPass[loop];) {
          passes += 1 + passes / 4;
          cut.perPass[loop] = sizeFor(loop, split.perTile[loop], passes);
        }
        const int64_t freed = bytes - std::max(budget, step_.scratchBytes(cut));
        if (freed <= 0 || step_.passCount(cut) > kMaxPasses) continue;
        const double price = (cycles(cut) - before) / static_cast<double>(freed);
        if (best && price >= bestPrice) continue;
        best = std::move(cut);
        bestPrice = price;
      }
      if (!best) return false;
      split = std::move(*best);
    }
    return true;
  }

  /// The cycles to move regions of a tensor between its home and the tiles, each of which handles `elements`.
  double transferCycles(const Split& split, const Region& region, const Home& home, int64_t elementSize,
                        double elements) const {
    // A tile of the home handles its whole chunk, unless the passes divide that too.
    auto atHome = static_cast<double>(home.perTile);
    for (const Access& axis : region.axes) {
      if (axis.loop != Access::kWhole && split.perTile[axis.loop] * axis.scale * axis.stride <= home.perTile) {
        atHome *= static_cast<double>(axis.reach(split.perPass[axis.loop])) / (split.perTile[axis.loop] * axis.scale);
      }
    }
    return chip_.exchangeCycles(std::max(elements, atHome) * elementSize / chip_.target.exchangeWordBytes);
  }

  double cycles(const Split& split) const {
    const sim::Target& target = chip_.target;
    double pass = 2.0 * target.syncCycles + vertex_.cycles(split.perPass);
    for (std::size_t operand = 0; operand < rule_.operands.size(); ++operand) {
      const Region& region = rule_.operands[operand];
      const bool paired = step_.parts(split, fastestLoop_) % 2 == 0 && !region.follows(fastestLoop_);
      pass += transferCycles(split, region, step_.homeOfOperand(operand), step_.operands[operand].elementSize(),
                             region.mostElements(split.perPass) / (paired ? 2.0 : 1.0));
    }

    const sim::Combining combining = step_.combining(split);
    double bytes = combining.stages == 0 ? 0 : step_.blockBytes(split);
    for (int stage = 0; stage < combining.stages; ++stage, bytes /= combining.fanIn) {
      const double received = std::max<double>(bytes, combining.fanIn * Home::kWordBytes);
      pass += target.syncCycles + chip_.exchangeCycles(received / target.exchangeWordBytes) + target.vertexCycles +
              received * chip_.reduceCyclesPerByte();
    }
    const double slice = static_cast<double>(rule_.result.mostElements(split.perPass)) / step_.depthParts(split);
    pass += transferCycles(split, rule_.result, step_.homeOfResult(), step_.result.elementSize(), slice);
    return pass * step_.passCount(split);
  }

  const SplitStep& step_;
  const sim::Chip& chip_;
  const TilingRule& rule_;
  int loops_;
  sim::VertexModel vertex_;
  Shape grains_;
  int fastestLoop_ = 0;  // Neighbouring tiles differ in this one.
  std::vector<Way> ways_;
  Shape sizes_;
};

}  // namespace

Split searchSplit(const SplitStep& step, int64_t budget, bool mayLookUp) {
  if (step.rule.loops.empty()) return {};
  // Nothing beats working where the data already is.
  if (step.rule.isPointwise) {
    const Shape chunk = {std::min(step.homeOfResult().perTile, step.result.count())};
    if (Split inPlace{chunk, chunk}; step.scratchBytes(inPlace) <= std::max<int64_t>(budget, 1024)) return inPlace;
  }
  Search search(step);
  const Split best = search.run(budget);
  return mayLookUp ? search.orLookups(best, budget) : best;
}

}  // namespace poprt::compiler
