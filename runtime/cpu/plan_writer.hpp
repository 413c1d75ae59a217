#pragma once

#include "runtime/cpu/plan.hpp"
#include "runtime/program/arena.hpp"

namespace poprt::cpu {

/// Writes a plan in the order in which it runs, and meanwhile hands out the arena.
class PlanWriter {
 public:
  explicit PlanWriter(const Analysis& analysis) : analysis_(analysis), blocks_(analysis.program.tensors.size()) {}

  /// Keeps the program's inputs and outputs out of the arena.
  void leaveEdgesInPlace();

  void allocate(program::TensorIndex tensor, int64_t bytes) {
    if (!blocks_[tensor].isOutside) blocks_[tensor] = {arena_.allocate(bytes), bytes};
  }

  /// Frees each tensor that one of these steps is the last to use, unless a step before `firstWriter` wrote it.
  void releaseAfter(program::Range steps, int64_t firstWriter = -1);

  /// Adds the place that is `offset` bytes into a tensor.
  std::size_t addPlace(program::TensorIndex tensor, int64_t offset);

  /// Adds a call of these steps. `offsetOf(step, operand)` says where in its tensor each operand starts, and
  /// `startOf(tensor)` the same of the result and of the conditions.
  void addCall(Work& work, program::Range steps, const auto& offsetOf, const auto& startOf) {
    const std::size_t firstPlace = plan_.places.size();
    for (int64_t index = steps.begin; index < steps.end; ++index) {
      const std::vector<program::TensorIndex>& operands = analysis_.program.steps[index].operands;
      for (std::size_t operand = 0; operand < operands.size(); ++operand)
        addPlace(operands[operand], offsetOf(index, operand));
    }
    plan_.calls.push_back({&work, steps.end - 1, firstPlace, plan_.places.size() - firstPlace});
    const program::Step& last = analysis_.program.steps[steps.end - 1];
    addPlace(last.result, startOf(last.result));
    forEachCondition(analysis_.program, last, [&](program::TensorIndex tensor) { addPlace(tensor, startOf(tensor)); });
  }

  Plan& plan() { return plan_; }
  Plan finish() &&;

 private:
  struct Block {
    int64_t offset = 0;
    int64_t bytes = 0;  // 0 unless it is allocated.
    bool isOutside = false;
  };

  static constexpr int64_t kCacheLineBytes = 64;

  const Analysis& analysis_;
  program::ArenaPlanner arena_{kCacheLineBytes};
  std::vector<Block> blocks_;  // For each tensor that has memory of its own.
  Plan plan_;
};

}  // namespace poprt::cpu
