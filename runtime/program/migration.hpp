// Brings a program that an earlier release wrote up to date, so that nothing else needs to know of old formats.
#pragma once

#include "runtime/program/program.hpp"

namespace poprt::program {

/// That of the archive format in which the program's meaning last changed.
constexpr uint32_t kProgramVersion = 2;

/// The program need not have been verified.
void migrate(Program& program, uint32_t fromVersion);

}  // namespace poprt::program
