#include "poprt/compiler/import/operators/registry.hpp"

namespace poprt::compiler {
namespace {

// As in NumPy, a vector is a row on the left and a column on the right, and that axis is not in the result.
Results matMul(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& left = node.inputType(0);
  const TensorType& right = node.inputType(1);
  if (left.rank() == 0 || right.rank() == 0) fail("a scalar is not a matrix");
  const Value rightMatrix = right.rank() == 1 ? graph.reshape(node.input(1), {right.dim(0), 1}) : node.input(1);
  const Value result = graph.emit(MatMul(), {graph.withRank(node.input(0), 2), rightMatrix});
  Shape shape = graph.shapeOf(result);
  if (left.rank() == 1) shape.erase(shape.end() - 2);
  if (right.rank() == 1) shape.pop_back();
  return graph.reshape(result, shape);
}

Results gemm(OnnxNode& node) {
  Builder& graph = node.graph;
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    if (node.inputType(index).rank() != 2) fail("{} is not a matrix", toString(node.inputType(index)));
    return node.flag(transposed) ? graph.transpose(node.input(index), {1, 0}) : node.input(index);
  };
  const auto scaled = [&](Value value, float factor) {
    return factor == 1 ? value : graph.apply(Opcode::kMultiply, value, factor);
  };
  const Value result =
      scaled(graph.emit(MatMul(), {matrix(0, "transA"), matrix(1, "transB")}), node.number("alpha", 1));
  const float beta = node.number("beta", 1);
  node.flag("broadcast");  // Before opset 7 this allowed what is always allowed here.
  if (!node.optionalInput(2) || beta == 0) return result;
  const Value sum = graph.apply(Opcode::kAdd, {result, scaled(node.input(2), beta)});
  if (graph.shapeOf(sum) != graph.shapeOf(result)) fail("C must broadcast to {}", toString(graph.shapeOf(result)));
  return sum;
}

}  // namespace

LoweringTable productOperators() { return {{"Gemm", gemm}, {"MatMul", matMul}}; }

}  // namespace poprt::compiler
