#pragma once

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::driver {

/// The ranges that the options give, and those that their calibration data shows. The graph has been through
/// findPatterns, and takes that data.
passes::InputRanges calibrate(const Graph& graph, const CompilerOptions& options);

}  // namespace poprt::compiler::driver
