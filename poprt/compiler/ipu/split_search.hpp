#pragma once

#include "runtime/simulator/split_step.hpp"

namespace poprt::compiler::ipu {

/// The split of a step with the fewest cycles among those whose temporaries take at most `budget` bytes of a tile. If
/// there is none, the budget doubles until there is. With `mayLookUp`, a gather may also use dynamic lookups.
program::Split searchSplit(const simulator::SplitStep& step, int64_t budget, bool mayLookUp);

}  // namespace poprt::compiler::ipu
