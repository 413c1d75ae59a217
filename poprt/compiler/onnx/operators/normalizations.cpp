#include <algorithm>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr float kDefaultEpsilon = 1e-5F;

/// Applies a function of rows to the node's axis. Before opset 13, a row is all the axes from that one on.
Lowering alongAxis(Value (*ofRows)(Builder&, Value)) {
  return [=](OnnxNode& node) {
    Builder& graph = node.graph;
    const TensorType& type = node.inputType();
    const int64_t axis = node.axis(node.opset < 13 ? 1 : -1);
    if (node.opset < 13 && axis != type.rank() - 1) {
      const Value rows = graph.reshape(node.input(), {type.elementsBefore(axis), type.elementsFrom(axis)});
      return graph.reshape(ofRows(graph, rows), type.shape);
    }
    Shape axisLast = identityPermutation(type.rank());
    std::rotate(axisLast.begin() + axis, axisLast.begin() + axis + 1, axisLast.end());
    return graph.transpose(ofRows(graph, graph.transpose(node.input(), axisLast)), inverted(axisLast));
  };
}

// fuseLayerNorm takes the scale and the bias into the primitive where they suit it.
Results layerNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  node.refuseInputsBut({0, 1, 2});
  const Value x = node.input();
  const int64_t axis = node.axis(-1);
  const float epsilon = node.number("epsilon", kDefaultEpsilon);
  if (node.integer("stash_type", 1) != 1) fail("only statistics in float32 (stash_type 1) are supported");
  Value result = graph.apply(
      kMultiply, {standardize(graph, x, axis, epsilon), broadcastWhereOpen(graph, node.input(1), graph.shapeOf(x))});
  if (const auto bias = node.optionalInput(2))
    result = graph.apply(kAdd, {result, broadcastWhereOpen(graph, *bias, graph.shapeOf(x))});
  if (graph.typeOf(result) != node.inputType()) fail("the scale and the bias must broadcast to the input's shape");
  if (node.outputCount == 1) return result;
  const auto [mean, inverseDeviation] = statisticsOf(graph, x, axis, epsilon);
  return std::vector{result, mean, inverseDeviation};
}

/// An input with one value for each channel, shaped to broadcast against the first.
Value perChannel(OnnxNode& node, std::size_t index) {
  const TensorType& type = node.inputType();
  if (type.rank() < 2) fail("{} has no axis of channels", toString(type));
  Sizes shape(type.rank() - 1, 1);
  shape.set(0, type.size(1).isFixed() ? type.size(1) : node.inputType(index).elements());
  node.graph.requireEqual(type.size(1), shape.at(0), "needs one value for each channel");
  return node.graph.cast(node.graph.reshape(node.input(index), shape), computeType(type.element));
}

Value scaleAndShift(Builder& graph, Value x, Value scale, Value shift) {
  const DataType element = graph.typeOf(x).element;
  return graph.apply(kAdd, {graph.apply(kMultiply, {x, graph.cast(scale, element)}), graph.cast(shift, element)});
}

// It becomes a scale and a shift, which fuseEpilogues takes into the weights before it.
Results batchNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  const bool trains = node.flag("training_mode");
  if ((node.outputCount > 1 && !trains) || (node.opset < 7 && !node.flag("is_test")))
    fail("training mode needs opset 14 and training_mode");
  if (!node.flag("spatial", true)) fail("spatial=0 is not supported");
  const float momentum = node.number("momentum", 0.9F);
  std::array statistics = {perChannel(node, 3), perChannel(node, 4)};
  std::vector<Value> results(1);
  if (trains) {
    Shape axes = identityPermutation(node.inputType().rank());
    axes.erase(axes.begin() + 1);
    const auto meanOf = [&](Value x) {
      return graph.reshape(graph.reduce(x, Reduction::kMean, axes), graph.shapeOf(statistics[0]));
    };
    const Value mean = meanOf(graph.widened(node.input()));
    const Value centred = graph.apply(kSubtract, {graph.widened(node.input()), mean});
    for (const Value own : {mean, meanOf(graph.apply(kMultiply, {centred, centred}))}) {
      const Value past = std::exchange(statistics[results.size() - 1], own);
      const Value running =
          graph.apply(kAdd, {graph.apply(kMultiply, past, momentum), graph.apply(kMultiply, own, 1 - momentum)});
      results.push_back(graph.cast(graph.reshape(running, node.inputType(3).shape), node.inputType(3).element));
    }
  }
  const Value variance = graph.apply(kAdd, statistics[1], node.number("epsilon", kDefaultEpsilon));
  const Value scale = graph.apply(kDivide, {perChannel(node, 1), graph.apply(kSqrt, {variance})});
  const Value shift = graph.apply(kSubtract, {perChannel(node, 2), graph.apply(kMultiply, {statistics[0], scale})});
  results[0] = scaleAndShift(graph, node.input(), scale, shift);
  return results;
}

Results instanceNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value scale = perChannel(node, 1);
  const Value standard = standardize(graph, node.input(), 2, node.number("epsilon", kDefaultEpsilon));
  return scaleAndShift(graph, standard, scale, perChannel(node, 2));
}

Results groupNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const auto groups = node.required<int64_t>("num_groups");
  if (type.rank() < 2 || groups < 1 || type.dim(1) % groups != 0)
    fail("{} does not split into {} groups", toString(type), groups);
  if (node.integer("stash_type", 1) != 1) fail("only statistics in float32 (stash_type 1) are supported");
  const Value grouped = graph.reshape(node.input(), {type.size(0), groups, floorDivide(type.elementsFrom(1), groups)});
  const Value standard = standardize(graph, grouped, 2, node.number("epsilon", kDefaultEpsilon));
  if (node.opset >= 21)
    return scaleAndShift(graph, graph.reshape(standard, type.shape), perChannel(node, 1), perChannel(node, 2));
  return graph.reshape(scaleAndShift(graph, standard, graph.reshape(node.input(1), {groups, 1}),
                                     graph.reshape(node.input(2), {groups, 1})),
                       type.shape);
}

Results lpNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Value x = graph.widened(node.input());
  Value norm =
      graph.reduce(p == 1 ? graph.apply(kAbs, {x}) : graph.apply(kMultiply, {x, x}), Reduction::kSum, {node.axis(-1)});
  if (p == 2) norm = graph.apply(kSqrt, {norm});
  const Value divisor = graph.apply(kSelect, {graph.apply(kEqual, norm, 0), graph.scalarLike(norm, 1), norm});
  return graph.cast(graph.apply(kDivide, {x, divisor}), node.inputType().element);
}

Results localResponseNormalization(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const auto size = node.required<int64_t>("size");
  if (type.rank() < 2 || size < 1 || size > kMaxElements)
    fail("{} has no axis of channels, or the size is out of range", toString(type));
  graph.setKeepsFloat32(true);
  const Value x = graph.reshape(graph.widened(node.input()), {type.size(0), type.size(1), type.elementsFrom(2)});
  const Value squares =
      graph.pad(graph.apply(kMultiply, {x, x}), {0, (size - 1) / 2, 0}, {0, size / 2, 0}, graph.scalarLike(x, 0));
  const Value mean = graph.emit(Pool{Reduction::kMean, {{size}, {1}, {1}, {0}, {0}}}, {squares});
  const Value base =
      graph.apply(kAdd, graph.apply(kMultiply, mean, node.number("alpha", 1e-4F)), node.number("bias", 1));
  const Value result = graph.apply(kDivide, {x, graph.apply(kPower, base, node.number("beta", 0.75F))});
  return graph.reshape(graph.cast(result, type.element), type.shape);
}

}  // namespace

LoweringTable normalizationOperators() {
  return {
      {"BatchNormalization", batchNormalization, kRoundsOnce},
      {"GroupNormalization", groupNormalization, kRoundsOnce},
      {"InstanceNormalization", instanceNormalization, kRoundsOnce},
      {"LRN", localResponseNormalization},
      // Its later results are float32 statistics. ONNX Runtime's optimiser writes it at any opset.
      {"LayerNormalization", layerNormalization, {.resultsOfThatType = 1, .mayLackSchema = true}},
      {"LogSoftmax", alongAxis(logSoftmaxOf), kRoundsOnce},
      {"LpNormalization", lpNormalization},
      {"Softmax", alongAxis(softmaxOf)},
  };
}

}  // namespace poprt::compiler::onnx
