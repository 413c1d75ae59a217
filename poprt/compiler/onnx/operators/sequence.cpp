#include "poprt/compiler/onnx/operators/sequence.hpp"

#include <algorithm>

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// [count]: the elements of each item.
Value elementsOfEach(Builder& graph, Value shapes) {
  return graph.reshape(graph.reduce(shapes, Reduction::kProduct, {1}), {graph.typeOf(shapes).size(0)});
}

Size elementsBefore(Builder& graph, const JoinedItems& items, Value position) {
  const Value isEarlier = graph.apply(kLess, {graph.ramp(1, 0, items.count(graph)), position});
  const Value earlier =
      graph.apply(kMultiply, {elementsOfEach(graph, items.shapes), graph.cast(isEarlier, DataType::S64)});
  return graph.readSize(graph.reduce(earlier, Reduction::kSum, {0}));
}

/// The common sizes, with the others read from a row of the table.
Sizes completed(Builder& graph, const CommonSizes& common, const std::function<Value()>& makeRow) {
  const bool areAllKnown = std::ranges::all_of(common, &std::optional<Size>::has_value);
  const Sizes read = areAllKnown ? Sizes() : graph.readSizes(makeRow());
  Sizes shape;
  for (const std::optional<Size>& size : common) shape.push_back(size ? *size : read.at(std::ssize(shape)));
  return shape;
}

Sizes largestShape(Builder& graph, const JoinedItems& items, const CommonSizes& common) {
  return completed(graph, common,
                   [&] { return graph.apply(kMax, graph.reduce(items.shapes, Reduction::kMax, {0}), 0); });
}

/// A tensor [outer, total, inner] is cut into pieces along its middle axis, and they are laid end to end. This is
/// [outer * total]: where each of its rows of `inner` then lies.
Value rowsAmongPieces(Builder& graph, const Size& outer, const Size& total, Value lengths) {
  const Size count = graph.typeOf(lengths).size(0);
  const Value ends = graph.emit(CumulativeSum{0}, {lengths});
  const Value endsAt = graph.emit(Scatter{kAdd}, {graph.filled({DataType::S64, {total + 1, 1}}, 0), ends,
                                                  graph.filled({DataType::S64, {count, 1}}, 1)});
  const Value piece = graph.reshape(graph.slice(graph.emit(CumulativeSum{0}, {endsAt}), 0, 0, total), {total});
  const Value start = graph.emit(Gather{0}, {graph.apply(kSubtract, {ends, lengths}), piece});
  const Value within =
      graph.apply(kAdd, {graph.apply(kMultiply, {graph.ramp(2, 0, outer), graph.emit(Gather{0}, {lengths, piece})}),
                         graph.apply(kSubtract, {graph.ramp(1, 0, total), start})});
  return graph.reshape(graph.apply(kAdd, {graph.apply(kMultiply, {start, graph.size(outer)}), within}),
                       {outer * total});
}

}  // namespace

CommonSizes commonSizesOf(const Sizes& shape) {
  CommonSizes sizes;
  while (sizes.size() < shape.size()) sizes.emplace_back(shape.at(std::ssize(sizes)));
  return sizes;
}

CommonSizes commonTo(CommonSizes a, const CommonSizes& b) {
  if (a.size() != b.size()) fail("a tensor may have {} axes or {}, but ranks must be fixed", a.size(), b.size());
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (!a[axis] || !b[axis] || !isProvenEqual(*a[axis], *b[axis])) a[axis].reset();
  }
  return a;
}

JoinedItems JoinedItems::none(Builder& graph, DataType element, CommonSizes itemSizes) {
  return {graph.constant({{element, {0}}, Bytes()}), graph.indices({0, std::ssize(itemSizes)}, {}),
          std::move(itemSizes)};
}

JoinedItems JoinedItems::of(Builder& graph, const std::vector<Value>& items) {
  if (items.empty()) fail("the sequence is empty");
  CommonSizes common = commonSizesOf(graph.shapeOf(items.front()));
  std::vector<Value> flat;
  Sizes shapes;
  for (const Value item : items) {
    common = commonTo(std::move(common), commonSizesOf(graph.shapeOf(item)));
    flat.push_back(graph.reshape(item, {graph.typeOf(item).elements()}));
    shapes.append(graph.shapeOf(item));
  }
  return {graph.concat(flat, 0), graph.sizes({DataType::S64, {std::ssize(items), std::ssize(common)}}, shapes), common};
}

JoinedItems JoinedItems::split(Builder& graph, Value whole, int64_t axis, Value lengths,
                               const std::optional<Size>& each) {
  const TensorType& type = graph.typeOf(whole);
  const Value isAxis = graph.apply(kEqual, graph.ramp(1, 0, type.rank()), static_cast<double>(axis));
  const Value shapes = graph.apply(kSelect, {isAxis, graph.reshape(lengths, {graph.typeOf(lengths).size(0), 1}),
                                             graph.sizes({DataType::S64, {type.rank()}}, type.shape)});
  if (!isProvenEqual(type.elementsBefore(axis), 1)) {
    const Value rows = graph.reshape(whole, {type.elementsBefore(axis + 1), type.elementsFrom(axis + 1)});
    whole = graph.emit(Scatter(),
                       {rows, rowsAmongPieces(graph, type.elementsBefore(axis), type.size(axis), lengths), rows});
  }
  CommonSizes common = commonSizesOf(type.shape);
  common[axis] = each;
  return {graph.reshape(whole, {type.elements()}), shapes, common};
}

Value JoinedItems::at(Builder& graph, Value position) const {
  // Then no size depends on the position, so a loop over the items keeps its plan.
  if (std::ranges::all_of(itemSizes, &std::optional<Size>::has_value))
    return graph.emit(Gather{0}, {stacked(graph), position});
  const Sizes shape = completed(graph, itemSizes, [&] { return graph.emit(Gather{0}, {shapes, position}); });
  return graph.reshape(graph.slice(elements, 0, elementsBefore(graph, *this, position), shape.product()), shape);
}

JoinedItems JoinedItems::part(Builder& graph, const Size& begin, const Size& end) const {
  const Size first = elementsBefore(graph, *this, graph.size(begin));
  const Size last = elementsBefore(graph, *this, graph.size(end));
  return {graph.slice(elements, 0, first, last - first), graph.slice(shapes, 0, begin, end - begin), itemSizes};
}

JoinedItems JoinedItems::followedBy(Builder& graph, const JoinedItems& more) const {
  CommonSizes common = commonTo(itemSizes, more.itemSizes);
  return {graph.emit(Append(), {elements, more.elements}), graph.emit(Append(), {shapes, more.shapes}),
          std::move(common)};
}

Value JoinedItems::stacked(Builder& graph) const {
  Sizes shape = largestShape(graph, *this, itemSizes);
  shape.insert(0, count(graph));
  graph.requireEqual(shape.product(), graph.typeOf(elements).size(0), "stacks tensors that differ in shape");
  return graph.reshape(elements, shape);
}

Value JoinedItems::concatenated(Builder& graph, int64_t axis) const {
  CommonSizes common = itemSizes;
  const Value lengths = graph.reshape(graph.slice(shapes, 1, axis, 1), {count(graph)});
  common[axis] =
      common[axis] ? *common[axis] * count(graph) : graph.readSize(graph.reduce(lengths, Reduction::kSum, {0}));
  const TensorType type{.shape = largestShape(graph, *this, common)};
  graph.requireEqual(type.elements(), graph.typeOf(elements).size(0), "joins tensors that differ on another axis");
  if (isProvenEqual(type.elementsBefore(axis), 1)) return graph.reshape(elements, type.shape);
  const Value rows = graph.reshape(elements, {type.elementsBefore(axis + 1), type.elementsFrom(axis + 1)});
  const Value sources = rowsAmongPieces(graph, type.elementsBefore(axis), type.size(axis), lengths);
  return graph.reshape(graph.emit(Gather{0}, {rows, sources}), type.shape);
}

}  // namespace poprt::compiler::onnx
