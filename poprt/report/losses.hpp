// Where a batch's time goes to waste, and what a user can do about it.
#pragma once

#include "poprt/report/report.hpp"

namespace poprt::report {

/// For one of the plan's models. The report must have its times and Poplar's memory already.
std::vector<Loss> findLosses(const simulator::Chip& chip, const program::TilePlan& plan, std::size_t model,
                             const Report& report);

}  // namespace poprt::report
