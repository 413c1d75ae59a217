#pragma once

#include "poprt/compiler/import/importer.hpp"
#include "poprt/compiler/progress.hpp"

namespace poprt::compiler {

/// As importOnnx and then findPatterns, for CompilerOptions::pack. The options' shapes are those of a whole pack.
ImportedModel importForPacks(const std::string& model, const std::vector<std::string>& outputs,
                             const CompilerOptions& options, const StageProgress& progress);

}  // namespace poprt::compiler
