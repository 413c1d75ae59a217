// The operators of plug-ins.
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "runtime/program/custom_operators.hpp"

namespace poprt::compiler::onnx {

Lowering findCustomLowering(const std::string& name) {
  const plugin::Operator* definition = findCustomOperator(name);
  if (definition == nullptr) return {};
  return [name, definition](OnnxNode& node) -> Results {
    Custom custom{name, definition->attributes};
    for (auto& [key, attribute] : custom.attributes) {
      std::visit([&]<typename T>(T& value) { value = node.attribute<T>(key).value_or(value); }, attribute);
    }
    return node.graph.emit(custom, node.inputs());
  };
}

}  // namespace poprt::compiler::onnx
