#include "poprt/compiler/onnx/model_contents.hpp"

#include <set>

#include "poprt/compiler/onnx/node_importer.hpp"
#include "poprt/compiler/onnx/onnx_file.hpp"
#include "runtime/program/custom_operators.hpp"

namespace poprt::compiler::onnx {

namespace {

// NOLINTBEGIN(misc-no-recursion): Protobuf bounds the nesting.
struct Survey {
  void visit(const ::onnx::TensorProto& tensor) {
    for (const ::onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  }
  void visit(const ::onnx::AttributeProto& attribute) {
    visit(attribute.t());
    if (attribute.has_g()) visit(attribute.g());
  }
  void visit(const ::onnx::NodeProto& node) {
    usesCustomOperators = usesCustomOperators || findCustomOperator(operatorName(node)) != nullptr;
    visitEach(node.attribute());
  }
  void visit(const ::onnx::GraphProto& graph) {
    visitEach(graph.initializer());
    visitEach(graph.node());
  }
  void visit(const ::onnx::FunctionProto& function) {
    visitEach(function.attribute_proto());
    visitEach(function.node());
  }
  void visitEach(const auto& items) {
    for (const auto& item : items) visit(item);
  }

  std::set<std::string> locations;
  bool usesCustomOperators = false;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

ModelContents contentsOf(const std::string& model) {
  const OnnxFile file = OnnxFile::read(model);
  Survey survey;
  survey.visit(file.proto.graph());
  survey.visitEach(file.proto.functions());

  ModelContents contents{{file.bytes}, {}, survey.usesCustomOperators};
  if (file.path) contents.files.push_back(*file.path);
  TensorReader tensors(file);
  for (const std::string& location : survey.locations) {
    if (file.path) contents.files.push_back(file.path->parent_path() / location);
    try {
      contents.parts.push_back(tensors.openExternal(location));
    } catch (const Error&) {
      contents.parts.emplace_back();  // Importing reports it, if the outputs need it.
    }
  }
  return contents;
}

}  // namespace poprt::compiler::onnx
