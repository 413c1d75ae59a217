#include "poprt/compiler/onnx/model_summary.hpp"

#include "popef/Types.hpp"
#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "runtime/base/formatted.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {

namespace {

std::string describe(const ::onnx::ValueInfoProto& tensor) {
  const ::onnx::TypeProto::Tensor& type = tensor.type().tensor_type();
  const auto element = static_cast<popef::DataType>(type.elem_type());
  const std::string shape = join(type.shape().dim(), ",", [](const ::onnx::TensorShapeProto::Dimension& dimension) {
    if (dimension.has_dim_value()) return std::to_string(dimension.dim_value());
    return dimension.dim_param().empty() ? "?" : dimension.dim_param();
  });
  return formatted("{}  {}[{}]", tensor.name(), popef::isKnown(element) ? popef::toString(element) : "?",
                   type.has_shape() ? shape : "...");
}

}  // namespace

std::string summarizeModel(const std::string& model) {
  const OnnxFile file = OnnxFile::read(model);
  const ::onnx::GraphProto& graph = file.proto.graph();
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += formatted("{:<13}{}\n", label, printable(value));
  };
  line("Model", graph.name());
  for (const ::onnx::OperatorSetIdProto& opset : file.proto.opset_import())
    line("Opset", formatted("{} {}", opset.domain().empty() ? "ai.onnx" : opset.domain(), opset.version()));
  line("Nodes", std::to_string(graph.node_size()));
  for (const ::onnx::ValueInfoProto* input : inputsOf(graph)) line("Input", describe(*input));
  for (const ::onnx::ValueInfoProto& output : graph.output()) line("Output", describe(output));
  return text;
}

}  // namespace poprt::compiler::onnx
