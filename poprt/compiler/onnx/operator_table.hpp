#pragma once

#include <string>

namespace poprt::compiler::onnx {

/// The table of docs/operators.md, in Markdown: every operator of ONNX and of the registry, by how it is imported.
std::string operatorTable();

}  // namespace poprt::compiler::onnx
