#include "poprt/compiler/ipu/step_planner.hpp"

#include <algorithm>
#include <bit>

#include "poprt/compiler/ipu/split_search.hpp"
#include "poprt/compiler/ipu/tile_arena.hpp"
#include "poprt/compiler/options/pattern_switches.hpp"
#include "runtime/simulator/equal_steps.hpp"
#include "runtime/simulator/memory_map.hpp"

namespace poprt::compiler::ipu {

namespace {

using namespace program;  // NOLINT(google-build-using-namespace)
using simulator::SplitStep;

/// Keeps three significant bits, so that equal steps with nearly equal room are planned once.
int64_t coarsened(int64_t bytes) {
  const int64_t unit = std::max<int64_t>(1, std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return bytes / unit * unit;
}

class Splitter {
 public:
  Splitter(TilePlan& plan, const CompilerOptions& options)
      : chip_(plan),
        plan_(plan),
        gaps_(placeInTileArena(chip_, plan, patternIsOn(options, kInPlace, true))),
        productBytes_(static_cast<int64_t>(double{options.availableMemoryProportion} * chip_.target.tileBytes)),
        mayLookUp_(patternIsOn(options, kDynamicLookup, true)),
        activationBytes_(plan.options.numIpus) {
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
      signatures_.push_back(SplitStep(chip_, plan, step).signature());
      activationBytes_[plan.ipuOf(step)] = std::max(activationBytes_[plan.ipuOf(step)], gaps_[step].top);
    }
  }

  /// The size of the code and the splits depend on each other, so plan first with a guess at the code's size. If the
  /// real code is larger and the plan does not fit, plan again with the measured size.
  bool split() {
    const int64_t guess = chip_.target.tileBytes / 32;
    splitLeaving(std::vector(chip_.options.numIpus, guess));
    const simulator::MemoryMap first(chip_, plan_);
    if (first.fits() || std::ranges::max(first.codeBytes()) <= guess) return first.fits();
    std::vector<int64_t> codeBytes = first.codeBytes();
    for (int64_t& bytes : codeBytes) bytes += bytes / 8;
    splitLeaving(codeBytes);
    return simulator::MemoryMap(chip_, plan_).fits();
  }

 private:
  bool mayLookUp(const Step& step) const {
    return mayLookUp_ && std::holds_alternative<Gather>(step.primitive) &&
           !plan_.program.tensors[step.operands[1]].constant;
  }

  /// Each step's temporaries go in the largest space that code, constants and its live tensors leave.
  void splitLeaving(const std::vector<int64_t>& codeBytes) {
    const std::vector<int64_t> constantBytes = constantBytesOf(chip_, plan_);
    std::vector<int64_t> arenaBytes;
    for (int64_t ipu = 0; ipu < chip_.options.numIpus; ++ipu) {
      const auto own = std::span(constantBytes).subspan(chip_.firstTileOf(ipu), chip_.target.tiles);
      arenaBytes.push_back(chip_.target.tileBytes - std::ranges::max(own) - codeBytes[ipu]);
    }

    std::vector<int64_t> budgets;
    std::vector<std::string> keys;
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      const int64_t ipu = plan_.ipuOf(step);
      const int64_t room = std::max(gaps_[step].largest.size(), arenaBytes[ipu] - gaps_[step].top);
      const bool isProduct = epilogueOf(plan_.program.steps[step].primitive) != nullptr;
      // Where the tensors alone overflow, nothing is gained by a slow plan.
      const int64_t usable = arenaBytes[ipu] < activationBytes_[ipu] ? chip_.target.tileBytes / 2 : coarsened(room);
      budgets.push_back(isProduct ? std::min(usable, productBytes_) : usable);
      keys.push_back(formatted("{} {} {}", signatures_[step], budgets.back(), mayLookUp(plan_.program.steps[step])));
    }
    const auto splits = simulator::onceForEachKey<Split>(keys, [&](std::size_t step) {
      return searchSplit(SplitStep(chip_, plan_, step), budgets[step], mayLookUp(plan_.program.steps[step]));
    });
    for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
      const auto [largest, top] = gaps_[step];
      plan_.steps[step].split = splits[step];
      plan_.steps[step].scratchOffset =
          SplitStep(chip_, plan_, step).scratchBytes(splits[step]) <= largest.size() ? largest.begin : top;
    }
  }

  const simulator::Chip chip_;
  TilePlan& plan_;
  std::vector<FreeSpace> gaps_;
  int64_t productBytes_;
  bool mayLookUp_;
  std::vector<int64_t> activationBytes_;  // For each IPU.
  std::vector<std::string> signatures_;
};

}  // namespace

bool splitSteps(TilePlan& plan, const CompilerOptions& options) { return Splitter(plan, options).split(); }

}  // namespace poprt::compiler::ipu
