#pragma once

#include "runtime/cpu/sized_program.hpp"

namespace poprt::cpu {

/// The first of these steps, and any that follow it in a chain: convolutions and pools that are better taken a strip of
/// rows at a time, because what lies between them would not stay in the cache. That is then never stored whole.
program::Range firstChainOf(const SizedProgram& sized, program::Range steps);

}  // namespace poprt::cpu
