#include <cmath>

#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

// As in NumPy, a vector is a row on the left and a column on the right, and that axis is not in the result.
Results matMul(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& left = node.inputType(0);
  const TensorType& right = node.inputType(1);
  if (left.rank() == 0 || right.rank() == 0) fail("a scalar is not a matrix");
  if (const std::optional<Value> onBytes = multiplyDequantized(node, false)) return *onBytes;
  const Value rightMatrix = right.rank() == 1 ? graph.reshape(node.input(1), {right.dim(0), 1}) : node.input(1);
  const Value result = graph.emit(MatMul(), {graph.withRank(node.input(0), 2), rightMatrix});
  Shape shape = graph.shapeOf(result);
  if (left.rank() == 1) shape.erase(shape.end() - 2);
  if (right.rank() == 1) shape.pop_back();
  return graph.reshape(result, shape);
}

Results gemm(OnnxNode& node) {
  Builder& graph = node.graph;
  const std::array transposed = {node.flag("transA"), node.flag("transB")};
  const auto matrix = [&](std::size_t index) {
    if (node.inputType(index).rank() != 2) fail("{} is not a matrix", toString(node.inputType(index)));
    return transposed[index] ? graph.transpose(node.input(index), {1, 0}) : node.input(index);
  };
  const auto scaled = [&](Value value, float factor) {
    if (isInteger(graph.typeOf(value).element) && factor != std::trunc(factor))
      fail("integers cannot be scaled by {}", factor);
    return factor == 1 ? value : graph.apply(Opcode::kMultiply, value, factor);
  };
  const std::vector operands = {matrix(0), matrix(1)};
  const std::optional<Value> onBytes = transposed[0] ? std::nullopt : multiplyDequantized(node, transposed[1]);
  const Value result = scaled(onBytes ? *onBytes : graph.emit(MatMul(), operands), node.number("alpha", 1));
  const float beta = node.number("beta", 1);
  node.flag("broadcast");  // Before opset 7 this allowed what is always allowed here.
  if (!node.optionalInput(2) || beta == 0) return result;
  const Value sum = graph.apply(Opcode::kAdd, {result, scaled(node.input(2), beta)});
  if (graph.shapeOf(sum) != graph.shapeOf(result)) fail("C must broadcast to {}", toString(graph.shapeOf(result)));
  return sum;
}

}  // namespace

LoweringTable productOperators() { return {{"Gemm", gemm}, {"MatMul", matMul}}; }

}  // namespace poprt::compiler::onnx
