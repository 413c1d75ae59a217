#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler {

/// Lowers the part of an ONNX model that `outputs` need. The arguments are those of Compiler::compile. If `model` holds
/// the bytes, the graph's constants point into it.
Graph importOnnx(const std::string& model, const std::vector<std::string>& outputs, const CompilerOptions& options);

}  // namespace poprt::compiler
