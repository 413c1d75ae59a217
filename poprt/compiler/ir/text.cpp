#include "runtime/base/text.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::compiler::inline ir {
namespace {

std::string reference(Value value) { return formatted("%{}", indexOf(value)); }

/// Keeps any name on one line.
std::string escaped(std::string_view name) {
  std::string text;
  for (const char character : name) {
    if (character == '"' || character == '\\') text += '\\';
    text += character;
  }
  return '"' + printable(text) + '"';
}

std::string describe(const Constant& constant) {
  constexpr int64_t kMostValuesShown = 8;
  if (constant.type().count() > kMostValuesShown || isNarrow(constant.type().element)) return "constant";
  return withElementType(computeType(constant.type().element), [&]<typename T>() {
    return "constant {" + join(constant.values<T>(), ",", [](T value) { return formatted("{}", +value); }) + '}';
  });
}

std::string describe(const Node& node) {
  if (node.isInput()) return "input";
  if (node.weight() != nullptr) return "weight";
  if (const Constant* constant = node.constant()) return describe(*constant);
  std::string text = formatted("{}({})", nameOf(*node.primitive()), join(node.operands, ", ", reference));
  for (const auto& [name, value] : attributesOf(*node.primitive())) text += formatted(" {}={}", name, value);
  if (node.placement) text += formatted(" ipu={} stage={}", node.placement->ipu, node.placement->stage);
  return text;
}

}  // namespace

std::string toText(const Graph& graph) {
  std::string text;
  for (std::size_t index = 0; const Node& node : graph.nodes) {
    text += formatted("%{} = {} : {}", index++, describe(node), toString(node.type));
    text += node.name.empty() ? "\n" : formatted(" {}\n", escaped(node.name));
  }
  for (const auto& [name, value] : graph.outputs) text += formatted("output {} {}\n", reference(value), escaped(name));
  return text;
}

}  // namespace poprt::compiler::inline ir
