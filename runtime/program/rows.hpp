// Which axes a primitive works along position by position. It is the one rule behind all that cuts a batch up or lets
// callers share one.
#pragma once

#include "runtime/program/program.hpp"

namespace poprt::program {

/// Where an axis of an operand is in the step's result, if each position along it is computed apart from the others.
/// It is cautious: a primitive that it has no rule for counts as mixing them. So does a Copy, whose strides must tell.
std::optional<int64_t> axisInResult(const Program& program, const Step& step, std::size_t operand, int64_t axis);

}  // namespace poprt::program
