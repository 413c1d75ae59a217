#include "poprt/compiler/pack/pack_builder.hpp"

namespace poprt::compiler::pack {

Shape prepend(int64_t first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

void refuseMixing() { fail("it mixes the tokens of a sequence"); }

PackBuilder::PackBuilder(const TwoLengths& model, Packing& packing, Graph& result)
    : Builder(result),
      model(model),
      packing_(packing),
      result_(result),
      needed_(model.graph.nodes.size()),
      known_(model.graph.nodes.size()),
      packed_(model.graph.nodes.size()) {
  // Work back from the outputs, and stop at each value that is known when compiling. The nodes behind it are never
  // packed, so they may do anything, such as build a causal mask that relates all tokens.
  for (const Output& output : model.graph.outputs) needed_[indexOf(output.value)] = true;
  for (std::size_t index = needed_.size(); index-- > 0;) {
    if (!needed_[index]) continue;
    known_[index] = model.asConstant(static_cast<Value>(index));
    if (known_[index]) continue;
    for (const Value operand : model.graph.nodes[index].operands) needed_[indexOf(operand)] = true;
  }
}

void PackBuilder::addInput(Value value) {
  const Node& node = model.graph[value];
  define(value, addInputNode(node.name, node.type.element, extentOf(value), rowShape(value)));
  packing_.inputShapes[node.name] = requestShape(value);
}

// The runner tells the tables apart by their order.
void PackBuilder::addTables() {
  tables_.owners = addTable("pack/owners", Extent::kTokens);
  tables_.positions = addTable("pack/positions", Extent::kTokens);
  tables_.starts = addTable("pack/starts", Extent::kRequests);
  tables_.lengths = addTable("pack/lengths", Extent::kRequests);
  setName("pack/places");
  tables_.places = apply(Opcode::kAdd, {apply(Opcode::kMultiply, tables_.owners, model.length), tables_.positions});
}

bool PackBuilder::needsPacking(Value value) const {
  return needed_[indexOf(value)] && !knownValue(value) && !model.graph[value].isInput();
}

void PackBuilder::define(Value value, Value rows) { packed_[indexOf(value)] = withRows(value, rows); }

void PackBuilder::addOutput(const Output& output) {
  result_.outputs.emplace_back(output.name, asRows(output.value, extentOf(output.value)));
  packing_.outputShapes[output.name] = requestShape(output.value);
}

std::optional<int64_t> PackBuilder::tokenAxis(Value value) const {
  const std::optional<Shape> axes = model.tokenAxes(value);
  if (axes && axes->size() > 1) {
    fail("it relates each token to the others, and is not an attention that the compiler recognises");
  }
  // A reshape can give an axis the size of the length without its counting tokens. Then `outer` does not match.
  const std::optional<PackedValue>& packed = packed_[indexOf(value)];
  const int64_t outer = axes && !axes->empty() ? model.graph[value].type.countBefore(axes->front()) : 0;
  if (!axes || (packed && packed->outer != outer)) fail("it joins the token axis with another, or changes its length");
  return axes->empty() ? std::nullopt : std::optional(axes->front());
}

Shape PackBuilder::rowShape(Value value) const {
  Shape shape = model.graph[value].type.shape;
  if (const auto axis = tokenAxis(value)) shape[*axis] = 1;
  return shape;
}

Value PackBuilder::asUniform(Value value) {
  if (!isUniform(value)) fail("its operand '{}' must be a constant", model.graph[value].name);
  return constant(*knownValue(value));
}

Value PackBuilder::asRows(Value value, Extent extent) {
  const Value rows = asBroadcastRows(value, extent);
  if (!isUniform(value)) return rows;
  // The one row is picked by a table of zeros. Unlike a broadcast, that shrinks with the part of the pack that is in
  // use.
  return pickRows(rows, apply(Opcode::kMultiply, extent == Extent::kTokens ? tables_.owners : tables_.starts, 0));
}

Value PackBuilder::asBroadcastRows(Value value, Extent extent) {
  const Shape each = rowShape(value);
  if (isUniform(value)) return reshape(asUniform(value), prepend(1, each));
  if (const std::optional<Constant>& known = knownValue(value)) {
    // A constant with a token axis, such as a position embedding: each token takes the row of its position.
    const TensorType& type = model.graph[value].type;
    const int64_t axis = *tokenAxis(value);
    const Value aroundTokens =
        reshape(constant(*known), {type.countBefore(axis), model.length, type.countFrom(axis + 1)});
    return reshapeRows(pickRows(transpose(aroundTokens, {1, 0, 2}), tables_.positions), each);
  }
  const PackedValue& packed = *packed_[indexOf(value)];
  const bool repeatsForTokens = extent == Extent::kTokens && packed.outer == 0;
  return reshapeRows(repeatsForTokens ? pickRows(packed.rows, tables_.owners) : packed.rows, each);
}

PackedValue PackBuilder::inAnyShape(Value value) {
  if (packed_[indexOf(value)]) return *packed_[indexOf(value)];
  return withRows(value, asRows(value, extentOf(value)));
}

Value PackBuilder::asPaddedRequests(Value value, std::optional<double> padding) {
  if (!tokenAxis(value)) refuseMixing();
  const TensorType& type = model.graph[value].type;
  const int64_t axis = *tokenAxis(value);
  // [tokens, outer, inner] -> [requests, length, outer, inner] -> [requests, outer, length, inner]
  const Value rows = reshapeRows(asRows(value, Extent::kTokens), {type.countBefore(axis), type.countFrom(axis + 1)});
  const Value requests = padding ? unpacker().unpack(rows, *padding) : unpacker().unpack(rows);
  return reshapeRows(transpose(requests, {0, 2, 1, 3}), type.shape);
}

Value PackBuilder::addInputNode(const std::string& name, DataType element, Extent extent, const Shape& each) {
  const popef::PackSettings& settings = packing_.settings;
  const int64_t rows = extent == Extent::kTokens ? settings.rows * model.length : settings.maxRequests;
  const TensorType type{element, prepend(rows, each)};
  checkType(type);
  return result_.add({.name = name, .definition = Input{extent}, .type = type});
}

Value PackBuilder::addTable(const std::string& name, Extent extent) {
  if (packing_.inputShapes.contains(name)) fail("the model's input '{}' has a name that packing needs", name);
  return addInputNode(name, DataType::S32, extent, {});
}

/// As the archive records it, with -1 for the length.
Shape PackBuilder::requestShape(Value value) const {
  Shape shape = model.graph[value].type.shape;
  if (const auto axis = tokenAxis(value)) shape[*axis] = -1;
  return shape;
}

PackedValue PackBuilder::withRows(Value value, Value rows) const {
  const std::optional<int64_t> axis = tokenAxis(value);
  return {rows, axis ? model.graph[value].type.countBefore(*axis) : 0};
}

}  // namespace poprt::compiler::pack
