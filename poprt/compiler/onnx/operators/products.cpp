#include <cmath>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

Results matMul(OnnxNode& node) {
  Builder& graph = node.graph;
  if (const std::optional<Value> onBytes = multiplyDequantized(node, false)) return *onBytes;
  return multiplyAsNumPy(graph, node.input(0), node.input(1),
                         [&](Value left, Value right) { return graph.emit(MatMul(), {left, right}); });
}

Results gemm(OnnxNode& node) {
  Builder& graph = node.graph;
  const std::array transposed = {node.flag("transA"), node.flag("transB")};
  const float alpha = node.number("alpha", 1);
  const float beta = node.number("beta", 1);
  // A float16 product could overflow before it is scaled, or before a C that differs by row alone is added. Any other C
  // is fused into the product.
  const bool addsToRows = node.optionalInput(2) && !isProvenAtMost(node.inputType(2).elements(), 1) &&
                          isProvenEqual(node.inputType(2).size(-1), 1);
  const auto operand = [&](std::size_t index) {
    return alpha == 1 && beta == 1 && !addsToRows ? node.input(index) : graph.widened(node.input(index));
  };
  const auto matrix = [&](std::size_t index) {
    if (node.inputType(index).rank() != 2) fail("{} is not a matrix", toString(node.inputType(index)));
    return transposed[index] ? graph.transpose(operand(index), {1, 0}) : operand(index);
  };
  const auto scaled = [&](Value value, float factor) {
    if (isInteger(graph.typeOf(value).element) && factor != std::trunc(factor))
      fail("integers cannot be scaled by {}", factor);
    return factor == 1 ? value : graph.apply(Opcode::kMultiply, value, factor);
  };
  const std::vector operands = {matrix(0), matrix(1)};
  const std::optional<Value> onBytes = transposed[0] ? std::nullopt : multiplyDequantized(node, transposed[1]);
  const Value result = scaled(onBytes ? *onBytes : graph.emit(MatMul(), operands), alpha);
  node.flag("broadcast");  // Before opset 7 this allowed what is always allowed here.
  if (!node.optionalInput(2) || beta == 0) return graph.cast(result, node.inputType().element);
  const Value sum =
      graph.apply(Opcode::kAdd, {result, broadcastWhereOpen(graph, scaled(operand(2), beta), graph.shapeOf(result))});
  if (graph.shapeOf(sum) != graph.shapeOf(result)) fail("C must broadcast to {}", toString(graph.shapeOf(result)));
  return graph.cast(sum, node.inputType().element);
}

Results determinant(OnnxNode& node) { return node.graph.emit(Determinant(), {node.input()}); }

}  // namespace

LoweringTable productOperators() { return {{"Det", determinant, kRoundsOnce}, {"Gemm", gemm}, {"MatMul", matMul}}; }

}  // namespace poprt::compiler::onnx
