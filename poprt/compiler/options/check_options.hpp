#pragma once

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::inline options {

/// Refuses, by name, each invalid value and combination. The names of plug-ins are left to onnx::checkRewriteNames.
void checkOptions(const CompilerOptions& options);

/// The part of that which can differ between fused models.
void checkPrecision(const CompilerOptions& options);

/// Whether the options name a chip, or set something that only a chip has. The model must then fit it.
bool asksForChip(const CompilerOptions& options);

/// The engine options "fitted.NAME", by NAME. They replace the simulator's fitted constants in a report.
std::map<std::string, double> refittedConstantsOf(const CompilerOptions& options);

}  // namespace poprt::compiler::inline options
