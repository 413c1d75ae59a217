#pragma once

#include "runtime/program/program.hpp"

namespace poprt::cpu {

/// Chooses a program's chains, and gives each activation a place in the arena for as long as it is live. The program is
/// one model, and its sizes are numbers: the compiler places a fixed model, and the executor each shape of an open one.
void placeActivations(program::Program& program);

}  // namespace poprt::cpu
