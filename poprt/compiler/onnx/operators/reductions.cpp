#include <algorithm>

#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// Gives its result with the reduced axes kept, in the type of `x` or a wider one.
using Formula = Value (*)(Builder& graph, Value x, const Shape& axes);

Value sum(Builder& graph, Value x, const Shape& axes) { return graph.reduce(x, Reduction::kSum, axes); }
Value multiply(Builder& graph, Value x, const Shape& axes) { return graph.reduce(x, Reduction::kProduct, axes); }
Value sumOfMagnitudes(Builder& graph, Value x, const Shape& axes) { return sum(graph, graph.apply(kAbs, {x}), axes); }
Value sumOfSquares(Builder& graph, Value x, const Shape& axes) {
  return sum(graph, graph.apply(kMultiply, {x, x}), axes);
}
Value length(Builder& graph, Value x, const Shape& axes) {
  return graph.apply(kSqrt,
                     {sumOfSquares(graph, isFloat(graph.typeOf(x).element) ? x : graph.cast(x, DataType::F64), axes)});
}
Value logOfSum(Builder& graph, Value x, const Shape& axes) { return graph.apply(kLog, {sum(graph, x, axes)}); }

template <Reduction kReduction>
Value extreme(Builder& graph, Value x, const Shape& axes) {
  const DataType element = graph.typeOf(x).element;
  return graph.cast(graph.reduce(element == DataType::BOOL ? graph.cast(x, DataType::U8) : x, kReduction, axes),
                    element);
}

Value mean(Builder& graph, Value x, const Shape& axes) {
  if (isFloat(graph.typeOf(x).element)) return graph.reduce(x, Reduction::kMean, axes);
  const Value count = graph.size(graph.shapeOf(x).select(axes).product());
  const DataType wide = graph.typeOf(x).element == DataType::U64 ? DataType::U64 : DataType::S64;
  return graph.apply(kDivide, {sum(graph, graph.cast(x, wide), axes), graph.cast(count, wide)});
}

// Shifting by the largest value keeps exp from overflowing. An infinite one would turn the result into NaN instead.
Value logOfSumOfExponentials(Builder& graph, Value x, const Shape& axes) {
  const Value largest = extreme<Reduction::kMax>(graph, x, axes);
  const Value notFinite = graph.apply(kIsNan, {graph.apply(kSubtract, {largest, largest})});
  const Value shift = graph.apply(kSelect, {notFinite, graph.scalarLike(x, 0), largest});
  return graph.apply(kAdd, {logOfSum(graph, graph.apply(kExp, {graph.apply(kSubtract, {x, shift})}), axes), shift});
}

Value dropAxesUnlessKept(OnnxNode& node, Value reduced, const Shape& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Sizes shape;
  for (int64_t axis = 0; axis < node.inputType().rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(node.inputType().size(axis));
  }
  return node.graph.reshape(reduced, shape);
}

Lowering reduction(Formula formula) {
  return [=](OnnxNode& node) {
    const int64_t rank = node.inputType().rank();
    Shape axes = normalizeAxes(node.attributeOrInput("axes", 1).value_or(Shape()), rank);
    if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = identityPermutation(rank);
    const Value reduced = formula(node.graph, node.graph.widened(node.input()), axes);
    return dropAxesUnlessKept(node, node.graph.cast(reduced, node.inputType().element), axes);
  };
}

Lowering search(Reduction kind) {
  return [=](OnnxNode& node) {
    Builder& graph = node.graph;
    const int64_t axis = node.axis(0);
    const bool last = node.flag("select_last_index");
    Value position = graph.reduce(last ? graph.reverse(node.input(), axis) : node.input(), kind, {axis});
    if (last) position = graph.apply(kSubtract, {graph.size(node.inputType().size(axis) - 1), position});
    return dropAxesUnlessKept(node, position, {axis});
  };
}

template <bool kMultiplies>
Results accumulate(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const Shape axes = normalizeAxes(node.integers(1), type.rank());
  if (axes.size() != 1) fail("it takes one axis, not {}", axes.size());
  const int64_t axis = axes[0];
  const bool reverse = node.flag("reverse");

  Value x = reverse ? graph.reverse(node.input(), axis) : node.input();
  if (node.flag("exclusive")) {
    Shape shift(type.rank());
    shift[axis] = 1;
    x = graph.slice(graph.pad(x, shift, Shape(type.rank()), graph.scalarLike(x, kMultiplies ? 1 : 0)), axis, 0,
                    type.size(axis));
  }
  x = graph.emit(CumulativeSum{axis, kMultiplies}, {x});
  return reverse ? graph.reverse(x, axis) : x;
}

}  // namespace

LoweringTable reductionOperators() {
  return {
      {"ArgMax", search(Reduction::kArgMax)},
      {"ArgMin", search(Reduction::kArgMin)},
      {"CumProd", accumulate<true>},
      {"CumSum", accumulate<false>},
      {"ReduceL1", reduction(sumOfMagnitudes)},
      {"ReduceL2", reduction(length)},
      {"ReduceLogSum", reduction(logOfSum)},
      {"ReduceLogSumExp", reduction(logOfSumOfExponentials)},
      {"ReduceMax", reduction(extreme<Reduction::kMax>)},
      {"ReduceMean", reduction(mean)},
      {"ReduceMin", reduction(extreme<Reduction::kMin>)},
      {"ReduceProd", reduction(multiply)},
      {"ReduceSum", reduction(sum)},
      {"ReduceSumSquare", reduction(sumOfSquares)},
  };
}

}  // namespace poprt::compiler::onnx
