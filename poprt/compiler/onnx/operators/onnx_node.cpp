#include "poprt/compiler/onnx/operators/onnx_node.hpp"

#include <algorithm>
#include <set>

#include "runtime/base/text.hpp"

namespace poprt::compiler::onnx {

std::optional<Value> OnnxNode::optionalInput(std::size_t index) const {
  return index < inputs_.size() ? inputs_[index] : std::nullopt;
}

Value OnnxNode::input(std::size_t index) const {
  const std::optional<Value> value = optionalInput(index);
  if (!value) fail("input {} is missing", index);
  return *value;
}

std::vector<Value> OnnxNode::inputs() const {
  std::vector<Value> values;
  values.reserve(inputs_.size());
  for (std::size_t index = 0; index < inputs_.size(); ++index) values.push_back(input(index));
  return values;
}

const Constant& OnnxNode::constantInput(std::size_t index) const {
  return known(input(index), formatted("input {}", index));
}

const Constant& OnnxNode::known(Value value, std::string_view what) const {
  if (graph.isKnown(value)) return graph.freeze(value);
  const std::set<std::string> inputs = graph.inputsBehind(value);
  if (inputs.empty()) fail("{} must be known when compiling, but follows from open sizes, a loop or a draw", what);
  throw UnboundInputError(formatted("{} must be known when compiling; make it so with --bind (boundInputs) for {}",
                                    what, join(inputs, ", ", inQuotes)),
                          {inputs.begin(), inputs.end()});
}

void OnnxNode::refuseInputsBut(std::initializer_list<std::size_t> supported) const {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && std::ranges::count(supported, index) == 0) fail("input {} is not supported", index);
  }
}

std::optional<Shape> OnnxNode::optionalIntegers(std::size_t index) const {
  return optionalInput(index) ? std::optional(integers(index)) : std::nullopt;
}

Shape OnnxNode::integers(std::size_t index) const {
  if (!isIndex(inputType(index).element))
    fail("input {} must hold integers, not {}", index, toString(inputType(index)));
  return constantInput(index).values<int64_t>();
}

Sizes OnnxNode::sizesIn(Value integers, std::string_view what) const {
  const TensorType& type = graph.typeOf(integers);
  if (!isIndex(type.element)) fail("{} must hold integers, not {}", what, toString(type));
  if (!isLeftToRunTime(integers)) return known(integers, what).values<int64_t>();
  if (!type.shape.isFixed()) fail("{} is {}, but the number of sizes must be fixed", what, toString(type));
  constexpr int64_t kMostSizes = 8192;
  if (type.count() > kMostSizes) fail("{} has {} sizes, which is past the limit of {}", what, type.count(), kMostSizes);
  return graph.readSizes(integers);
}

const Sequence* OnnxNode::sequenceOf(Value value) const {
  const auto found = provenance.sequences.find(value);
  return found == provenance.sequences.end() ? nullptr : &found->second;
}

Value OnnxNode::standFor(Sequence sequence) const {
  return provenance.sequences.emplace(graph.indices({0}, {}), std::move(sequence)).first->first;
}

const Bundle* OnnxNode::bundleOf(Value value) const {
  const auto found = provenance.bundles.find(value);
  return found == provenance.bundles.end() ? nullptr : &found->second;
}

Value OnnxNode::standFor(const Bundle& bundle) const {
  return provenance.bundles.emplace(graph.indices({0}, {}), bundle).first->first;
}

std::optional<OnnxNode::Attribute> OnnxNode::anyAttribute(std::string_view name) {
  if (const auto unread = unread_.find(name); unread != unread_.end()) {
    read_.erase(unread->first);
    read_.insert(unread_.extract(unread));
  }
  const auto found = read_.find(name);
  return found != read_.end() ? std::optional(found->second) : std::nullopt;
}

Value OnnxNode::choose(Value condition, Value ifTrue, Value ifFalse) const {
  if (ifTrue != ifFalse && sequenceOf(ifTrue) != nullptr) known(condition, "it decides a sequence, so the condition");
  if (graph.typeOf(ifTrue) != graph.typeOf(ifFalse)) known(condition, "the branches differ in shape, so the condition");
  return graph.choose(condition, ifTrue, ifFalse);
}

Sizes OnnxNode::attributeOrSizes(std::string_view name, std::size_t index) {
  if (std::optional<Shape> values = attribute<Shape>(name)) return std::move(*values);
  return optionalInput(index) ? sizes(index) : Sizes();
}

int64_t OnnxNode::axis(int64_t fallback) { return normalizeAxis(integer("axis", fallback), inputType().rank()); }

std::optional<Shape> OnnxNode::attributeOrInput(std::string_view name, std::size_t index) {
  std::optional<Shape> values = attribute<Shape>(name);
  return values ? values : optionalIntegers(index);
}

void OnnxNode::refuseUnreadAttributes() const {
  if (unread_.empty()) return;
  fail("attribute {} is not supported", join(unread_, ", ", [](const auto& entry) { return inQuotes(entry.first); }));
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(Shape axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = normalizeAxis(axis, rank);
    if (!seen.insert(axis).second) fail("axis {} is listed twice", axis);
  }
  return axes;
}

DataType elementTypeOf(int64_t onnxType) {
  const DataType type = elementOrStringTypeOf(onnxType);
  if (type == DataType::STRING) fail("element type string is not supported here");
  return type;
}

DataType elementOrStringTypeOf(int64_t onnxType) {
  const auto type = static_cast<DataType>(onnxType);
  if (!std::in_range<int32_t>(onnxType) || !popef::isKnown(type))
    fail("ONNX element type {} is not supported", onnxType);
  return type;
}

}  // namespace poprt::compiler::onnx
