// The operators of com.microsoft that are a standard one in another layout, or from before ONNX had it. ONNX Runtime's
// optimiser writes the first kind, and converters from TensorFlow, PyTorch and scikit-learn the second.
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

std::vector<std::optional<Value>> inputsUpTo(const OnnxNode& node, std::size_t most) {
  if (node.inputCount() > most) fail("it takes only {} inputs", most);
  std::vector<std::optional<Value>> inputs(most);
  for (std::size_t index = 0; index < most; ++index) inputs[index] = node.optionalInput(index);
  return inputs;
}

Lowering sameAs(std::string_view opType, std::size_t mostInputs) {
  return [=](OnnxNode& node) {
    inputsUpTo(node, mostInputs);
    return findLowering(opType)(node);
  };
}

/// The standard operator, with the channels of its first input and of its result on this axis.
Value withChannelsAt(int64_t axis, OnnxNode& node, std::string_view opType, std::size_t mostInputs) {
  if (node.inputType().rank() < 3) fail("{} has no spatial axes", toString(node.inputType()));
  std::vector<std::optional<Value>> inputs = inputsUpTo(node, mostInputs);
  inputs[0] = node.graph.moveAxis(node.input(), axis, 1);
  node.replaceInputs(std::move(inputs));
  return node.graph.moveAxis(findLowering(opType)(node).values.front(), 1, axis);
}

Results channelsLastConvolution(OnnxNode& node) {
  return withChannelsAt(node.flag("channels_last") ? node.inputType().rank() - 1 : 1, node, "QLinearConv", 9);
}

Results channelsLastMaxPool(OnnxNode& node) { return withChannelsAt(node.inputType().rank() - 1, node, "MaxPool", 1); }

Results expandDimensions(OnnxNode& node) {
  node.refuseInputsBut({0, 1});
  const Shape axis = node.integers(1);
  if (axis.size() != 1) fail("it takes one axis, not {}", toString(axis));
  Sizes shape = node.inputType().shape;
  shape.insert(normalizeAxis(axis[0], std::ssize(shape) + 1), 1);
  return node.graph.reshape(node.input(), shape);
}

Results rangeWithDefaultStep(OnnxNode& node) {
  std::vector<std::optional<Value>> inputs = inputsUpTo(node, 3);
  if (!inputs[2]) inputs[2] = node.graph.scalarLike(node.input(), 1);
  node.replaceInputs(std::move(inputs));
  return findLowering("Range")(node);
}

Results transposedConvolutionWithPadsInput(OnnxNode& node) {
  node.refuseInputsBut({0, 1, 2, 3});
  const Sizes pads = node.attributeOrSizes("pads", 2);
  if (!pads.empty() && pads.isFixed()) node.supplyAttribute("pads", pads.numbers());
  node.replaceInputs({node.input(0), node.input(1), node.optionalInput(3)});
  Value result = findLowering("ConvTranspose")(node).values.front();
  if (pads.isFixed()) return result;
  // Its pads only crop the result.
  const int64_t rank = node.inputType().rank() - 2;
  if (std::ssize(pads) != 2 * rank) fail("there must be two pads for each of {} axes", rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Size kept = node.graph.typeOf(result).size(axis + 2) - pads.at(axis) - pads.at(rank + axis);
    node.graph.requireAtMost(0, kept, "has pads that remove more than there is");
    result = node.graph.slice(result, axis + 2, pads.at(axis), kept);
  }
  return result;
}

Results multiplyShorts(OnnxNode& node) {
  node.refuseInputsBut({0, 1});
  if (node.inputType(0).element != DataType::S16 || node.inputType(1).element != DataType::S16) fail("it takes int16");
  node.replaceInputs({node.graph.cast(node.input(0), DataType::S32), node.graph.cast(node.input(1), DataType::S32)});
  return findLowering("MatMul")(node);
}

/// Between each row of one matrix and each of another. The square is expanded into a product, in float64 because its
/// terms cancel for rows that are close.
Results distancesOfRows(OnnxNode& node) {
  node.refuseInputsBut({0, 1});
  Builder& graph = node.graph;
  const std::string metric = node.text("metric", "sqeuclidean");
  if (metric != "sqeuclidean" && metric != "euclidean") fail("the metric '{}' is not supported", metric);
  if (node.inputType(0).rank() != 2 || node.inputType(1).rank() != 2) fail("it takes two matrices");
  const Value left = graph.cast(node.input(0), DataType::F64);
  const Value right = graph.transpose(graph.cast(node.input(1), DataType::F64), {1, 0});
  const auto squares = [&](Value x, int64_t axis) {
    return graph.reduce(graph.apply(kMultiply, {x, x}), Reduction::kSum, {axis});
  };
  const Value crossTerms = graph.apply(kMultiply, graph.emit(MatMul(), {left, right}), -2);
  const Value squared =
      graph.apply(kMax, graph.apply(kAdd, {graph.apply(kAdd, {crossTerms, squares(left, 1)}), squares(right, 0)}), 0);
  return graph.cast(metric == "euclidean" ? graph.apply(kSqrt, {squared}) : squared, node.inputType().element);
}

/// EmbedLayerNormalization on five quantised tables, which are followed by the mask, their scales and their zero
/// points.
Results quantizedEmbedding(OnnxNode& node) {
  constexpr std::size_t kFirstTable = 2;
  constexpr std::size_t kTables = 5;
  constexpr std::size_t kFirstScale = kFirstTable + kTables + 1;
  Builder& graph = node.graph;
  std::vector<std::optional<Value>> inputs = inputsUpTo(node, kFirstScale + 2 * kTables);
  const auto number = [&](std::size_t index) {
    return graph.cast(graph.reshape(node.input(index), {}), DataType::F32);
  };
  for (std::size_t table = 0; table < kTables; ++table) {
    std::optional<Value>& values = inputs[kFirstTable + table];
    if (!values) continue;
    const Value centred =
        graph.apply(kSubtract, {graph.cast(*values, DataType::F32), number(kFirstScale + kTables + table)});
    values = graph.apply(kMultiply, {centred, number(kFirstScale + table)});
  }
  inputs.resize(kFirstScale);
  node.replaceInputs(std::move(inputs));
  return findLowering("com.microsoft::EmbedLayerNormalization")(node);
}

}  // namespace

LoweringTable microsoftVariantOperators() {
  return {
      {"com.microsoft::CDist", distancesOfRows},
      {"com.microsoft::ConvTransposeWithDynamicPads", transposedConvolutionWithPadsInput},
      {"com.microsoft::ExpandDims", expandDimensions},
      {"com.microsoft::GatherND", sameAs("GatherND", 2)},
      {"com.microsoft::GridSample", sameAs("GridSample", 2)},
      {"com.microsoft::MatMulInteger16", multiplyShorts},
      {"com.microsoft::NhwcMaxPool", channelsLastMaxPool},
      {"com.microsoft::QEmbedLayerNormalization", quantizedEmbedding},
      {"com.microsoft::QLinearConv", channelsLastConvolution},
      {"com.microsoft::Range", rangeWithDefaultStep},
      {"com.microsoft::Trilu", sameAs("Trilu", 2)},
  };
}

}  // namespace poprt::compiler::onnx
