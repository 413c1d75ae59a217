// What a user can do about a model's lost time, or its lack of memory. All of it is estimated from the one plan.
#pragma once

#include "poprt/report/report.hpp"

namespace poprt::report {

/// For one of the plan's models. The report must have its times and Poplar's memory already.
std::vector<Loss> findLosses(const simulator::Chip& chip, const program::TilePlan& plan, std::size_t model,
                             const Report& report);

/// For a model that does not fit with Poplar. It completes "It would fit with".
std::string cureForMemory(const program::TilePlan& plan, const simulator::PoplarMemory& poplar, const Report& report);

}  // namespace poprt::report
