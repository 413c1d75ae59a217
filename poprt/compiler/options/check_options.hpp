#pragma once

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler {

/// Refuses, by name, each invalid value and combination.
void checkOptions(const CompilerOptions& options);

/// The part of that which can differ between fused models.
void checkPrecision(const CompilerOptions& options);

}  // namespace poprt::compiler
