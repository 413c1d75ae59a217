// A step with its tiling rule, and what follows from a split of it. The planner and the expansion agree through this.
//
// In each pass, a tile fetches its regions of the operands from the tiles that hold them, computes a block, and sends
// that to the tiles that hold the result. Where the depth is split, the tiles that hold partials of one block first
// combine them:
//
//   scratch:  | block or partials | operand 0 | operand 1 | ...
//                                 | partials from other tiles |
#pragma once

#include <vector>

#include "runtime/simulator/cycle_model.hpp"

namespace poprt::simulator {

/// How partial results are combined: `stages` times, `fanIn` at a time.
struct Combining {
  int64_t fanIn = 1;
  int stages = 0;
};

class SplitStep {
 public:
  /// Slices of a block of partials are whole words.
  static constexpr int64_t kSliceGrain = 4;

  SplitStep(const Chip& chip, const TilePlan& plan, std::size_t index);

  const Chip& chip;
  const Step& step;
  const std::vector<TensorType> operands;
  const TensorType& result;
  const TilingRule rule;
  const std::optional<int> depthLoop;
  const RaggedRows ragged;

  /// Whether storing the result, or fetching an operand, is a relayout; see Exchange. A product's operands must reach
  /// its tiles under any layout, and so must all that comes from the host or from another IPU.
  bool storingIsRelayout() const { return purpose_ != Purpose::kHost && purpose_ != Purpose::kTransfer; }
  bool fetchingIsRelayout() const { return storingIsRelayout() && epilogueOf(step.primitive) == nullptr; }

  const TileMapping& mappingOfOperand(std::size_t operand) const { return plan_.mappings[step.operands[operand]]; }
  const TileMapping& mappingOfResult() const { return plan_.mappings[step.result]; }

  /// Among how many tiles a loop is shared, and in how many passes each goes through its share.
  int64_t parts(const Split& split, int loop) const {
    return std::max<int64_t>(1, ceilDiv(rule.loops[loop].extent, split.perTile[loop]));
  }
  static int64_t passes(const Split& split, int loop) { return ceilDiv(split.perTile[loop], split.perPass[loop]); }
  int64_t tileCount(const Split& split) const;
  int64_t passCount(const Split& split) const;
  int64_t depthParts(const Split& split) const { return depthLoop ? parts(split, *depthLoop) : 1; }
  Combining combining(const Split& split) const;

  /// The type of a block before it is combined.
  DataType blockType(const Split& split) const;

  /// Whether a tile's region is its own chunk of the tensor, so that nothing moves.
  bool operandIsLocal(const Split& split, std::size_t operand) const {
    return isLocal(split, rule.operands[operand], step.operands[operand]);
  }
  bool resultIsLocal(const Split& split) const { return isLocal(split, rule.result, step.result); }

  int64_t blockBytes(const Split& split) const;
  int64_t operandBytes(const Split& split, std::size_t operand) const;
  int64_t scratchBytes(const Split& split) const;

  /// The code that drives its exchanges.
  int64_t exchangeCodeBytes(const Split& split) const;

  /// The same for steps that can share a split and its code.
  std::string signature() const;

 private:
  /// Whether chunk i of the tensor is on tile i, at one address for all, and the step could use that.
  bool isAligned(TensorIndex tensor) const;
  bool isLocal(const Split& split, const Region& region, TensorIndex tensor) const;

  const TilePlan& plan_;
  Purpose purpose_;
};

}  // namespace poprt::simulator
