#pragma once

#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/onnx/input_shapes.hpp"

namespace poprt::compiler::onnx {

/// Its inputs, and what its subgraphs take from around them.
std::vector<std::string> namesReadBy(const ::onnx::NodeProto& node);

/// The nodes that `outputs` depend on, each after those it reads from, and otherwise in the file's order.
std::vector<const ::onnx::NodeProto*> nodesNeededFor(const ::onnx::GraphProto& graph,
                                                     const std::vector<std::string>& outputs);

/// A node's own name or, since names are optional, that of its first output.
std::string displayName(const ::onnx::NodeProto& node);

/// Without those that have initializers: old models list their weights as inputs too.
std::vector<const ::onnx::ValueInfoProto*> inputsOf(const ::onnx::GraphProto& graph);

/// Of the tensor, or of those that the value holds. Nothing if even the rank is open.
std::optional<std::vector<DeclaredDimension>> declaredShapeOf(const ::onnx::ValueInfoProto& tensor);

}  // namespace poprt::compiler::onnx
