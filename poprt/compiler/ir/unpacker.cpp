#include "poprt/compiler/ir/unpacker.hpp"

namespace poprt::compiler::inline ir {

using enum Opcode;

Unpacker::Unpacker(Builder& graph, Value starts, Value lengths, int64_t longest) : graph_(graph) {
  const Shape column = {graph.typeOf(starts).count(), 1};
  const Value positions =
      graph.constant(Constant::of({graph.typeOf(starts).element, {longest}}, identityPermutation(longest)));
  const Value last = graph.apply(kSubtract, graph.reshape(lengths, column), 1);
  isToken_ = graph.apply(kLessOrEqual, {positions, last});
  sources_ = graph.apply(kAdd, {graph.reshape(starts, column), graph.apply(kMin, {positions, last})});
}

Value Unpacker::unpack(Value packed, double filler) const {
  Shape shape = graph_.shapeOf(isToken_);
  shape.resize(graph_.typeOf(packed).rank() + 1, 1);
  return graph_.apply(kSelect, {graph_.reshape(isToken_, shape), unpack(packed), graph_.scalarLike(packed, filler)});
}

Value Unpacker::repack(Value unpacked, Value places) const {
  Shape shape(graph_.shapeOf(unpacked).begin() + 1, graph_.shapeOf(unpacked).end());
  shape[0] *= count();
  return graph_.emit(Gather{0}, {graph_.reshape(unpacked, shape), places});
}

}  // namespace poprt::compiler::inline ir
