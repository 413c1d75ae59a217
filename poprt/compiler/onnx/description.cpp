#include "poprt/compiler/onnx/description.hpp"

#include "poprt/compiler/onnx/node_order.hpp"
#include "poprt/compiler/onnx/operators/onnx_node.hpp"
#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {

popef::ValueInfo valueInfoOf(const ::onnx::ValueInfoProto& value) {
  using enum popef::ValueInfo::Kind;
  popef::ValueInfo info{.name = value.name(), .isOptional = value.type().has_optional_type()};
  const ::onnx::TypeProto* type = info.isOptional ? &value.type().optional_type().elem_type() : &value.type();
  if (type->has_sequence_type()) {
    info.kind = SEQUENCE;
    type = &type->sequence_type().elem_type();
  }
  if (type->has_map_type() && !info.isOptional) {
    info.kind = info.kind == SEQUENCE ? SEQUENCE_OF_MAPS : MAP;
    info.keyType = elementOrStringTypeOf(type->map_type().key_type());
    type = &type->map_type().value_type();
  }
  if (!type->has_tensor_type()) fail("its type is not a tensor, a map, or a sequence or an optional of tensors");
  info.dataType = elementOrStringTypeOf(type->tensor_type().elem_type());
  if (const auto shape = declaredShapeOf(value)) {
    info.shape.emplace();
    for (const DeclaredDimension& dimension : *shape) {
      info.shape->push_back(dimension.size.value_or(-1));
      info.axisNames.push_back(dimension.name);
    }
  }
  return info;
}

popef::ModelDescription descriptionOf(const ::onnx::ModelProto& model) {
  popef::ModelDescription description{.producerName = model.producer_name(),
                                      .domain = model.domain(),
                                      .version = model.model_version(),
                                      .documentation = model.doc_string(),
                                      .graphName = model.graph().name(),
                                      .graphDocumentation = model.graph().doc_string()};
  for (const auto& property : model.metadata_props()) description.properties[property.key()] = property.value();
  for (const ::onnx::ValueInfoProto* input : inputsOf(model.graph())) {
    description.inputs.push_back(
        withContext([&] { return "input " + inQuotes(input->name()); }, [&] { return valueInfoOf(*input); }));
  }
  for (const ::onnx::ValueInfoProto& output : model.graph().output()) {
    try {
      description.outputs.push_back(valueInfoOf(output));
    } catch (const Error&) {
      description.outputs.push_back({.name = output.name()});
    }
  }
  return description;
}

}  // namespace poprt::compiler::onnx
