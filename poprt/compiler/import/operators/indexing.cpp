// Operators that pick elements by position.
#include "poprt/compiler/import/operators/registry.hpp"

namespace poprt::compiler {
namespace {

using enum Opcode;

/// 0, stride, 2 * stride, ... along one axis of a tensor of this rank.
Value ramp(Builder& graph, int64_t rank, int64_t axis, int64_t count, int64_t stride) {
  Shape shape(rank, 1);
  shape[axis] = count;
  Shape values(count);
  for (int64_t index = 0; index < count; ++index) values[index] = index * stride;
  return graph.indices(shape, values);
}

/// Checks each index against its own axis, since a flattened one could be wrong and still in range.
Value offsetsOf(Builder& graph, Value indices, int64_t size, int64_t stride) {
  if (!isIndex(graph.typeOf(indices).element))
    fail("indices must be integers, not {}", toString(graph.typeOf(indices)));
  const Value wrapped = graph.apply(kWrapIndex, {graph.cast(indices, DataType::S64), graph.indices({}, {size})});
  return graph.apply(kMultiply, {wrapped, graph.indices({}, {stride})});
}

Results gather(OnnxNode& node) {
  const int64_t axis = node.axis(0);
  // Folding this check finds a bad constant index now, rather than in every request.
  if (node.graph[node.input(1)].constant() != nullptr) {
    node.graph[offsetsOf(node.graph, node.input(1), node.inputType().dim(axis), 1)].constant()->evaluate();
  }
  return node.graph.emit(Gather{axis}, node.inputs());
}

Results gatherElements(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& data = node.inputType(0);
  const TensorType& indices = node.inputType(1);
  const int64_t chosen = node.axis(0);
  const Shape strides = stridesOf(data.shape);
  Value positions = offsetsOf(graph, node.input(1), data.dim(chosen), strides[chosen]);
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (indices.rank() != data.rank() || (axis != chosen && indices.dim(axis) > data.dim(axis))) {
      fail("indices of {} do not suit {}", toString(indices.shape), toString(data));
    }
    if (axis == chosen) continue;
    positions = graph.apply(kAdd, {positions, ramp(graph, data.rank(), axis, indices.dim(axis), strides[axis])});
  }
  return graph.emit(Gather{0}, {graph.reshape(node.input(), {data.count()}), positions});
}

Results gatherNd(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& data = node.inputType(0);
  const TensorType& indices = node.inputType(1);
  const int64_t batchAxes = node.integer("batch_dims", 0);
  if (batchAxes < 0 || batchAxes >= indices.rank() || indices.dim(-1) < 1 ||
      batchAxes + indices.dim(-1) > data.rank() ||
      !std::equal(data.shape.begin(), data.shape.begin() + batchAxes, indices.shape.begin())) {
    fail("indices of {} with {} batch axes do not suit {}", toString(indices.shape), batchAxes, toString(data));
  }

  // The batch axes and the indexed axes are flattened to one, which a plain Gather picks from.
  const int64_t flattened = batchAxes + indices.dim(-1);
  const Shape strides = stridesOf(Dimensions(data.shape).first(flattened));
  const Shape lookups(indices.shape.begin(), indices.shape.end() - 1);
  Value rows = graph.indices({}, {0});
  for (int64_t axis = 0; axis < batchAxes; ++axis) {
    rows = graph.apply(kAdd, {rows, ramp(graph, std::ssize(lookups), axis, data.dim(axis), strides[axis])});
  }
  for (int64_t axis = batchAxes; axis < flattened; ++axis) {
    const Value coordinate =
        graph.reshape(graph.slice(node.input(1), indices.rank() - 1, axis - batchAxes, 1), lookups);
    rows = graph.apply(kAdd, {rows, offsetsOf(graph, coordinate, data.dim(axis), strides[axis])});
  }
  Shape table(data.shape.begin() + flattened, data.shape.end());
  table.insert(table.begin(), data.countBefore(flattened));
  return graph.emit(Gather{0}, {graph.reshape(node.input(), table), rows});
}

Results trilu(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  if (type.rank() < 2) fail("{} is not a matrix", toString(type));
  const Value diagonal =
      graph.apply(kSubtract, {ramp(graph, 2, 1, type.dim(-1), 1), ramp(graph, 2, 0, type.dim(-2), 1)});
  const Value limit = graph.reshape(node.optionalInput(1).value_or(graph.indices({}, {0})), {});
  const Value kept = node.flag("upper", true) ? graph.apply(kLessOrEqual, {limit, diagonal})
                                              : graph.apply(kLessOrEqual, {diagonal, limit});
  return graph.apply(kSelect, {kept, node.input(), graph.scalarLike(node.input(), 0)});
}

}  // namespace

LoweringTable indexingOperators() {
  return {{"Gather", gather}, {"GatherElements", gatherElements}, {"GatherND", gatherNd}, {"Trilu", trilu}};
}

}  // namespace poprt::compiler
