#pragma once

#include <functional>

#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "poprt/compiler/onnx/rewrite_registry.hpp"

namespace poprt::compiler::onnx {

/// The node that a tensor of the model is lowered to, or null.
using TensorProbe = std::function<const Node*(const std::string& tensor)>;

/// Replaces the nodes of the model's main graph by what a plug-in makes of those that `outputs` need.
void applyRewrite(const Rewrite& rewrite, const std::vector<std::string>& outputs, const TensorProbe& probe,
                  OnnxFile& file);

}  // namespace poprt::compiler::onnx
