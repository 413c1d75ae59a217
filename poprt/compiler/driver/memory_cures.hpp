// Finds what would make a model fit on its chips. Each cure is tried, so that none is named that would not help.
#pragma once

#include "poprt/compiler/driver/job.hpp"
#include "poprt/compiler/ipu/tile_planner.hpp"

namespace poprt::compiler::driver {

/// `batchSize` is as PlanOptions has it.
ipu::MemoryCures findMemoryCures(const Job& job, int64_t batchSize, const program::TilePlan& overflowing);

}  // namespace poprt::compiler::driver
