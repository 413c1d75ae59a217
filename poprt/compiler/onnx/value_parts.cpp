#include "poprt/compiler/onnx/value_parts.hpp"

namespace poprt::compiler::onnx {

using ValueKind = popef::ValueInfo::Kind;

Value addInputParts(Graph& graph, OnnxNode& node, const popef::ValueInfo& input, const Sizes& shape, int64_t& symbols) {
  if (input.kind == ValueKind::SEQUENCE_OF_MAPS) fail("a sequence of maps is supported only as an output");
  const auto newSize = [&](const char* role) { return Size::symbol(symbols++, input.part(role)); };
  const auto addPart = [&](const char* role, const TensorType& type) {
    checkType(type);
    return graph.add({.name = input.part(role), .type = type});
  };
  std::optional<Value> text;
  if (input.hasStrings()) text = addPart("text", {DataType::U8, {newSize("text")}});
  const auto addElements = [&](const char* role, DataType element, const Sizes& sizes) {
    if (element != DataType::STRING) return addPart(role, {element, sizes});
    return node.provenance.text.add(node.graph, SpelledStrings{*text, addPart(role, {DataType::S64, sizes})});
  };

  if (input.isMap()) {
    const Sizes count = {newSize("keys")};
    const Value keys = addElements("keys", input.keyType, count);
    return node.standFor(Bundle{.contents = addElements("elements", input.dataType, count), .keys = keys});
  }
  if (input.kind == ValueKind::TENSOR && !input.isOptional) return addElements("elements", input.dataType, shape);

  if (popef::sizeInBits(input.dataType) < 8) fail("{} is not supported", typeNameOf(input));
  JoinedItems items{addElements("elements", input.dataType, {newSize("elements")}),
                    addPart("shapes", {DataType::S64, {newSize("shapes"), std::ssize(shape)}})};
  // An axis with a name may still differ from one item to the next.
  for (const int64_t size : shape.withOpenAsMinusOne())
    items.itemSizes.push_back(size < 0 ? std::nullopt : std::optional<Size>(size));
  const Value held = node.standFor(Sequence{.joined = items, .isOptional = input.kind == ValueKind::TENSOR});
  if (input.kind == ValueKind::TENSOR || !input.isOptional) return held;
  return node.standFor(Bundle{.contents = held, .isPresent = addPart("present", {DataType::BOOL})});
}

void addOutputParts(Graph& graph, OnnxNode& node, Value value, popef::ValueInfo& output) {
  Builder& builder = node.graph;
  const auto addPart = [&](const char* role, Value part) {
    const DataType element = builder.typeOf(part).element;
    graph.outputs.emplace_back(output.part(role),
                               element == DataType::STRING ? builder.emit(Reinterpret{DataType::S64}, {part}) : part);
    return element;
  };
  const Bundle bundle = node.bundleOf(value) != nullptr ? *node.bundleOf(value) : Bundle{value};
  const Sequence* sequence = node.sequenceOf(bundle.contents);
  const TensorType& type = builder.typeOf(bundle.contents);
  output.isOptional = bundle.isPresent || (sequence != nullptr && sequence->isOptional);
  if (bundle.isPresent) addPart("present", *bundle.isPresent);

  if (bundle.keys) {
    output.kind = type.rank() == 1 ? ValueKind::MAP : ValueKind::SEQUENCE_OF_MAPS;
    output.keyType = addPart("keys", *bundle.keys);
    output.dataType = addPart("elements", bundle.contents);
  } else if (sequence != nullptr) {
    output.kind = sequence->isOptional ? ValueKind::TENSOR : ValueKind::SEQUENCE;
    const JoinedItems items =
        sequence->isKnownToBeEmpty() ? JoinedItems::none(builder, output.dataType, {}) : sequence->join(builder);
    output.dataType = addPart("elements", items.elements);
    if (popef::sizeInBits(output.dataType) < 8) fail("{} is not supported", typeNameOf(output));
    addPart("shapes", items.shapes);
  } else {
    output.kind = ValueKind::TENSOR;
    output.dataType = type.element;
    noteFixedSizes(type.shape, output);
    if (!output.hasParts()) return void(graph.outputs.emplace_back(output.name, value));
    addPart("elements", value);
  }
  if (output.hasStrings()) addPart("text", node.provenance.text.text(builder));
}

void noteFixedSizes(const Sizes& shape, popef::ValueInfo& value) {
  if (!value.shape || value.shape->size() != shape.size()) value.axisNames.assign(shape.size(), "");
  value.shape = shape.withOpenAsMinusOne();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*value.shape)[axis] >= 0) value.axisNames[axis].clear();
  }
}

}  // namespace poprt::compiler::onnx
