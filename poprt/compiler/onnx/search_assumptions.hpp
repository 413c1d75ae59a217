#pragma once

#include <functional>

#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/compiler/onnx/operators/assumptions.hpp"

namespace poprt::compiler::onnx {

/// Changes the assumptions for as long as that takes the import further. Throws the error of the attempt that got
/// furthest.
ImportedModel searchAssumptions(const std::function<ImportedModel(Assumptions& assumptions)>& import);

}  // namespace poprt::compiler::onnx
