// How a sequence of tensors is held in a graph, which has only tensors.
#pragma once

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

/// For each axis, its size if that is the same in every case.
using CommonSizes = std::vector<std::optional<Size>>;

CommonSizes commonSizesOf(const Sizes& shape);

/// Keeps the sizes that both have. Throws if they differ in rank.
CommonSizes commonTo(CommonSizes a, const CommonSizes& b);

/// Tensors of one element type and rank, whose number and shapes may be known only at run time.
struct JoinedItems {
  Value elements;  // Of all items, end to end.
  Value shapes;    // int64 [count, rank]
  CommonSizes itemSizes;

  static JoinedItems none(Builder& graph, DataType element, CommonSizes itemSizes);

  /// There must be at least one.
  static JoinedItems of(Builder& graph, const std::vector<Value>& items);

  /// The pieces of a tensor along an axis. `lengths` is int64 [count], and `each` their common length if they have one.
  static JoinedItems split(Builder& graph, Value whole, int64_t axis, Value lengths, const std::optional<Size>& each);

  Size count(const Builder& graph) const { return graph.typeOf(shapes).size(0); }

  /// The position is an int64 scalar from 0 to below the count.
  Value at(Builder& graph, Value position) const;

  /// Those from `begin` to before `end`.
  JoinedItems part(Builder& graph, const Size& begin, const Size& end) const;
  JoinedItems followedBy(Builder& graph, const JoinedItems& more) const;

  /// Along a new first axis. An axis that differs from item to item fails the request, and has size 0 with no items.
  Value stacked(Builder& graph) const;
  Value concatenated(Builder& graph, int64_t axis) const;
};

/// An optional tensor is a sequence of one or none.
struct Sequence {
  std::vector<Value> items;           // While they are known when compiling, they leave nothing in the graph.
  std::optional<JoinedItems> joined;  // Otherwise.
  bool isOptional = false;

  bool isKnownToBeEmpty() const { return !joined && items.empty(); }
  Size count(const Builder& graph) const { return joined ? joined->count(graph) : std::ssize(items); }
  JoinedItems join(Builder& graph) const { return joined ? *joined : JoinedItems::of(graph, items); }
};

}  // namespace poprt::compiler::onnx
