// How much of a plan's time rests on prices that no measurement has tested.
#pragma once

#include "poprt/report/report.hpp"

namespace poprt::report {

Unchecked findUnchecked(const simulator::Chip& chip, const program::TilePlan& plan);

}  // namespace poprt::report
