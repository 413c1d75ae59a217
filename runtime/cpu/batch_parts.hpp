// The early layers of a vision model make tensors that fit the cache for one image, and not for a batch. Such layers
// are faster if a few images go through them all before the next few start.
#pragma once

#include "runtime/cpu/sized_program.hpp"

namespace poprt::cpu {

/// Consecutive steps that take their batch in parts.
struct SplitSteps {
  program::Range steps;
  int64_t batch = 0;
  int64_t itemsEach = 0;  // Of each part but the last.
};

/// In order, and without overlaps.
std::vector<SplitSteps> findStepsToSplit(const SizedProgram& sized, program::Range steps);

/// Whether the operand has a slice for each item of the result, along the first axis of both.
bool isPerItem(const SizedProgram& sized, int64_t step, std::size_t operand);

/// What one of those steps does for that many items.
kernels::Stage stageForItems(const SizedProgram& sized, int64_t step, int64_t items);

}  // namespace poprt::cpu
