#pragma once

#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/options/progress.hpp"

namespace poprt::compiler::driver {

/// As onnx::importModel and then findPatterns, for CompilerOptions::pack. The options' shapes are those of a whole
/// pack.
onnx::ImportedModel importForPacks(const std::string& model, const std::vector<std::string>& outputs,
                                   const CompilerOptions& options, const StageProgress& progress);

/// The model for one request, as long as the samples of the options' calibration data.
Graph importForCalibration(const std::string& model, const std::vector<std::string>& outputs,
                           const CompilerOptions& options);

}  // namespace poprt::compiler::driver
