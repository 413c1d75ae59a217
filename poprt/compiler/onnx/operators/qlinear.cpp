// What ONNX Runtime's quantiser writes in its QOperator form, apart from products. Each of these dequantises its
// inputs, computes in float32, and quantises its result. An input is followed by its scale and its zero point.
#include <algorithm>

#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

Value zeroPointAt(OnnxNode& node, std::size_t index) {
  Builder& graph = node.graph;
  return graph.cast(graph.reshape(node.optionalInput(index).value_or(graph.filled({DataType::F32}, 0)), {}),
                    DataType::F32);
}

Value centredInput(OnnxNode& node, std::size_t index) {
  node.graph.setKeepsFloat32(true);
  return node.graph.apply(Opcode::kSubtract,
                          {node.graph.cast(node.input(index), DataType::F32), zeroPointAt(node, index + 2)});
}

Value dequantizedInput(OnnxNode& node, std::size_t index) {
  return node.graph.apply(Opcode::kMultiply,
                          {centredInput(node, index), node.graph.reshape(node.input(index + 1), {})});
}

/// For an operator whose last two inputs, from `index` on, are its result's scale and zero point.
Value quantizedByLastInputs(OnnxNode& node, Value x, std::size_t index) {
  if (node.inputCount() > index + 2) fail("it takes only {} inputs", index + 2);
  return quantizedResult(node, x, index, node.inputType().element);
}

/// Runs the lowering of a standard operator on one input, with the node's attributes.
Value asStandard(OnnxNode& node, std::string_view opType, Value x) {
  std::vector<std::optional<Value>> inputs(node.inputCount());
  for (std::size_t index = 0; index < inputs.size(); ++index) inputs[index] = node.optionalInput(index);
  node.replaceInputs({x});
  const Value result = findLowering(opType)(node).values.front();
  node.replaceInputs(std::move(inputs));
  return result;
}

Lowering quantizedUnary(std::string_view opType) {
  return [=](OnnxNode& node) {
    return quantizedByLastInputs(node, asStandard(node, opType, dequantizedInput(node, 0)), 3);
  };
}

/// The scales are divided first, as in ONNX Runtime. Their ratio is often exactly a half, and then half of all results
/// are ties, which must go to the even neighbour and not wherever rounding has pushed them.
Results quantizedAdd(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7});
  const auto term = [&](std::size_t index) {
    const Value ratio =
        graph.apply(Opcode::kDivide, {graph.reshape(node.input(index + 1), {}), graph.reshape(node.input(6), {})});
    return graph.apply(Opcode::kMultiply, {centredInput(node, index), ratio});
  };
  const Value left = term(0);
  const Value sum = graph.apply(Opcode::kAdd, {graph.apply(Opcode::kAdd, {left, term(3)}), zeroPointAt(node, 7)});
  return quantize(graph, sum, graph.scalarLike(sum, 0), node.inputType().element);
}

Results quantizedMultiply(OnnxNode& node) {
  return quantizedByLastInputs(
      node, node.graph.apply(Opcode::kMultiply, {dequantizedInput(node, 0), dequantizedInput(node, 3)}), 6);
}

Lowering quantizedPool(std::string_view opType) {
  return [=](OnnxNode& node) {
    const int64_t rank = node.inputType().rank();
    if (rank < 3) fail("{} has no spatial axes", toString(node.inputType()));
    const int64_t channels = node.flag("channels_last") ? rank - 1 : 1;
    const Value pooled = asStandard(node, opType, node.graph.moveAxis(dequantizedInput(node, 0), channels, 1));
    return quantizedByLastInputs(node, node.graph.moveAxis(pooled, 1, channels), 3);
  };
}

/// Its attribute `opset` says which Softmax it stands for. Before 13, a row is all the axes from `axis` on.
Results quantizedSoftmax(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const int64_t axis = node.axis(-1);
  const int64_t length = node.required<int64_t>("opset") < 13 ? type.countFrom(axis) : type.dim(axis);
  const Value x = graph.reshape(dequantizedInput(node, 0),
                                {type.countBefore(axis), length, type.countFrom(axis) / std::max<int64_t>(length, 1)});
  const Value weights = graph.moveAxis(graph.emit(Softmax(), {graph.moveAxis(x, 1, 2)}), 2, 1);
  return quantizedByLastInputs(node, graph.reshape(weights, type.shape), 3);
}

/// The result's scale and zero point come first.
Results quantizedConcat(OnnxNode& node) {
  if (node.inputCount() < 5 || node.inputCount() % 3 != 2) fail("each tensor needs a scale and a zero point");
  std::vector<Value> parts;
  for (std::size_t index = 2; index < node.inputCount(); index += 3)
    parts.push_back(quantizedResult(node, dequantizedInput(node, index), 0, node.inputType(index).element));
  return node.graph.concat(parts, normalizeAxis(node.required<int64_t>("axis"), node.inputType(2).rank()));
}

Results quantizedWhere(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3, 4, 5, 6, 7, 8});
  const Value chosen =
      node.graph.apply(Opcode::kSelect, {node.input(0), dequantizedInput(node, 1), dequantizedInput(node, 4)});
  return quantizedResult(node, chosen, 7, node.inputType(1).element);
}

}  // namespace

LoweringTable qlinearOperators() {
  return {
      {"com.microsoft::QLinearAdd", quantizedAdd},
      {"com.microsoft::QLinearAveragePool", quantizedPool("AveragePool")},
      {"com.microsoft::QLinearConcat", quantizedConcat},
      {"com.microsoft::QLinearGlobalAveragePool", quantizedPool("GlobalAveragePool")},
      {"com.microsoft::QLinearLeakyRelu", quantizedUnary("LeakyRelu")},
      {"com.microsoft::QLinearMul", quantizedMultiply},
      {"com.microsoft::QLinearSigmoid", quantizedUnary("Sigmoid")},
      {"com.microsoft::QLinearSoftmax", quantizedSoftmax},
      {"com.microsoft::QLinearWhere", quantizedWhere},
  };
}

}  // namespace poprt::compiler::onnx
