#pragma once

#include "runtime/ipu/split_step.hpp"

namespace poprt::compiler {

/// The split of a step with the fewest cycles among those whose temporaries take at most `budget` bytes of a tile. If
/// there is none, the budget doubles until there is.
program::Split searchSplit(const ipu::SplitStep& step, int64_t budget);

}  // namespace poprt::compiler
