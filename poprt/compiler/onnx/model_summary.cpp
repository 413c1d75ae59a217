#include "poprt/compiler/onnx/model_summary.hpp"

#include "poprt/compiler/onnx/node_importer.hpp"
#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "runtime/base/formatted.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {
namespace {

ModelSummary::Tensor summarizeTensor(const ::onnx::ValueInfoProto& tensor) {
  const auto element = static_cast<popef::DataType>(tensor.type().tensor_type().elem_type());
  return {{tensor.name(), declaredShapeOf(tensor)}, popef::isKnown(element) ? std::optional(element) : std::nullopt};
}

}  // namespace

ModelSummary summarizeModel(const std::string& model) {
  const OnnxFile file = OnnxFile::read(model);
  const ::onnx::GraphProto& graph = file.proto.graph();
  ModelSummary summary{.name = graph.name(), .nodes = graph.node_size()};
  for (const ::onnx::OperatorSetIdProto& opset : file.proto.opset_import())
    summary.opsets.emplace_back(opset.domain().empty() ? "ai.onnx" : opset.domain(), opset.version());
  for (const ::onnx::ValueInfoProto* input : inputsOf(graph)) summary.inputs.push_back(summarizeTensor(*input));
  for (const ::onnx::ValueInfoProto& output : graph.output()) summary.outputs.push_back(summarizeTensor(output));
  for (const ::onnx::NodeProto& node : graph.node()) ++summary.operators[operatorName(node)];
  return summary;
}

std::string toText(const ModelSummary& summary) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += formatted("{:<13}{}\n", label, printable(value));
  };
  const auto tensors = [&](std::string_view label, const std::vector<ModelSummary::Tensor>& list) {
    for (const ModelSummary::Tensor& tensor : list) {
      line(label, formatted("{}  {}{}", tensor.name, tensor.element ? popef::toString(*tensor.element) : "?",
                            describeShape(tensor.shape)));
    }
  };
  line("Model", summary.name);
  for (const auto& [domain, version] : summary.opsets) line("Opset", formatted("{} {}", domain, version));
  line("Nodes", std::to_string(summary.nodes));
  tensors("Input", summary.inputs);
  tensors("Output", summary.outputs);
  for (const auto& [name, count] : summary.operators) line("Operator", formatted("{} {}", count, name));
  return text;
}

}  // namespace poprt::compiler::onnx
