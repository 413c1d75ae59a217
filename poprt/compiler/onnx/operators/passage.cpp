#include "poprt/compiler/onnx/operators/passage.hpp"

#include <algorithm>

namespace poprt::compiler::onnx {

Passage::Passage(const OnnxNode& node, Value value) {
  const Sequence* sequence = node.sequenceOf(value);
  if (sequence != nullptr) kind_ = sequence->isOptional ? Kind::kOptional : Kind::kSequence;
  if (sequence != nullptr && sequence->joined) {
    element_ = node.graph.typeOf(sequence->joined->elements).element;
    sizes_ = sequence->joined->itemSizes;
    return;
  }
  for (const Value item : sequence != nullptr ? sequence->items : std::vector{value}) {
    const CommonSizes own = commonSizesOf(node.graph.shapeOf(item));
    sizes_ = element_ ? commonTo(own, sizes_) : own;
    element_ = node.graph.typeOf(item).element;
  }
}

bool Passage::widen(const Passage& other, int64_t firstInnerSymbol) {
  const auto summary = [&] {
    return std::tuple(kind_, element_, std::ranges::count_if(sizes_, &std::optional<Size>::has_value));
  };
  const auto before = summary();
  if ((kind_ == Kind::kSequence) != (other.kind_ == Kind::kSequence))
    fail("a result is a sequence in one case, and a tensor or an optional in another");
  kind_ = std::max(kind_, other.kind_);
  if (other.element_) {
    if (element_.value_or(*other.element_) != other.element_)
      fail("a result is {} in one case, and {} in another", popef::toString(*element_),
           popef::toString(*other.element_));
    sizes_ = element_ ? commonTo(sizes_, other.sizes_) : other.sizes_;
    element_ = other.element_;
  }
  for (std::optional<Size>& size : sizes_) {
    if (size && newestSymbolOf(*size) >= firstInnerSymbol) size.reset();
  }
  return summary() != before;
}

std::vector<Value> Passage::partsOf(const OnnxNode& node, Value value) const {
  if (kind_ == Kind::kTensor) return {value};
  if (!element_) return {};
  const Sequence sequence = node.sequenceOf(value) != nullptr ? *node.sequenceOf(value) : Sequence{{value}};
  const JoinedItems items =
      sequence.isKnownToBeEmpty() ? JoinedItems::none(node.graph, *element_, sizes_) : sequence.join(node.graph);
  return {items.elements, items.shapes};
}

std::vector<Sizes> Passage::newShapes(Builder& graph) const {
  if (!element_) return {};
  if (kind_ != Kind::kTensor) return {Sizes{graph.newSymbol()}, Sizes{graph.newSymbol(), std::ssize(sizes_)}};
  Sizes shape;
  for (const std::optional<Size>& size : sizes_) shape.push_back(size ? *size : graph.newSymbol());
  return {shape};
}

Value Passage::assemble(OnnxNode& node, const std::vector<Value>& parts) const {
  if (kind_ == Kind::kTensor) return parts.front();
  Sequence sequence{.isOptional = kind_ == Kind::kOptional};
  if (element_) sequence.joined = {parts[0], parts[1], sizes_};
  return node.standFor(std::move(sequence));
}

}  // namespace poprt::compiler::onnx
