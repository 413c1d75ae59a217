#include "poprt/compiler/onnx/operators/scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "poprt/compiler/onnx/operators/formulas.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// With Winitzki's approximation to the inverse of erf, as in ONNX's reference.
Value probitOf(Builder& graph, Value probability) {
  constexpr double kShape = 0.147;
  const Value x = graph.apply(kSubtract, graph.apply(kMultiply, probability, 2), 1);
  const Value log = graph.apply(kLog1p, {graph.apply(kNegate, {graph.apply(kMultiply, {x, x})})});
  const Value centre = graph.apply(kAdd, graph.apply(kMultiply, log, 0.5), 2 / (std::numbers::pi * kShape));
  const Value square =
      graph.apply(kSubtract, {graph.apply(kMultiply, {centre, centre}), graph.apply(kDivide, log, kShape)});
  const Value half = graph.apply(kMax, graph.apply(kSubtract, {graph.apply(kSqrt, {square}), centre}), 0);
  return graph.apply(kMultiply, {graph.apply(kSign, {x}), graph.apply(kSqrt, {graph.apply(kMultiply, half, 2)})});
}

/// Scores of zero take no part, and stay zero.
Value softmaxOfNonZeros(Builder& graph, Value scores) {
  const Value isZero = graph.apply(kLessOrEqual, graph.apply(kAbs, {scores}), 1e-7);
  return softmaxOf(graph, graph.apply(kSelect, {isZero, graph.scalarLike(scores, -INFINITY), scores}));
}

Value labelsAt(OnnxNode& node, const Column& labels, Value classes) {
  Builder& graph = node.graph;
  const Value positions = graph.reshape(graph.cast(classes, DataType::S64), {graph.typeOf(classes).size(0)});
  return graph.emit(Gather{0}, {tensorOf(node, labels), positions});
}

}  // namespace

PostTransform postTransformOf(OnnxNode& node) {
  constexpr auto kNames = std::to_array<std::string_view>({"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  const std::string name = node.text("post_transform", "NONE");
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("unknown post_transform '{}'", name);
  return static_cast<PostTransform>(found - kNames.begin());
}

Value rowsOfFeatures(OnnxNode& node, DataType element, std::optional<int64_t> width) {
  Builder& graph = node.graph;
  graph.setKeepsFloat32(true);
  const int64_t rank = node.inputType().rank();
  if (rank != 1 && rank != 2) fail("it takes [C] or [N,C], not {}", toString(node.inputType().shape));
  const Value rows = graph.withRank(graph.cast(node.input(), element), 2);
  if (!width) return rows;
  graph.requireEqual(graph.typeOf(rows).size(1), *width, formatted("takes rows of {}", *width));
  return graph.reshape(rows, {graph.typeOf(rows).size(0), *width});
}

Value transformScores(Builder& graph, Value scores, PostTransform transform) {
  if (transform == PostTransform::kProbit) return probitOf(graph, scores);
  if (transform == PostTransform::kNone || graph.typeOf(scores).dim(1) == 1) return scores;
  if (transform == PostTransform::kLogistic) return graph.apply(kSigmoid, {scores});
  return (transform == PostTransform::kSoftmax ? softmaxOf : softmaxOfNonZeros)(graph, scores);
}

Value scoresOfBothClasses(Builder& graph, Value score, PostTransform transform, bool isProbability) {
  if (transform == PostTransform::kProbit)
    fail("post_transform 'PROBIT' is not supported for one score of two classes");
  const bool isLogit = transform == PostTransform::kLogistic;
  const auto row = [&](double first, double second) {
    return graph.constant(Constant::of({graph.typeOf(score).element, {2}}, {first, second}));
  };
  const Value both = graph.apply(kMultiply, {score, row(-1, 1)});
  if (isLogit) return graph.apply(kSigmoid, {both});
  return isProbability ? graph.apply(kAdd, {both, row(1, 0)}) : both;
}

Value labelsOfLargest(OnnxNode& node, const Column& labels, Value scores) {
  if (node.graph.typeOf(scores).dim(1) != lengthOf(labels))
    fail("it has {} labels for {} classes", lengthOf(labels), node.graph.typeOf(scores).dim(1));
  return labelsAt(node, labels, node.graph.emit(Reduce{Reduction::kArgMax, 1}, {scores}));
}

Value labelsByThreshold(OnnxNode& node, const Column& labels, Value score, double threshold) {
  if (lengthOf(labels) != 2) fail("it has {} labels for two classes", lengthOf(labels));
  return labelsAt(node, labels, node.graph.apply(kLess, {node.graph.scalarLike(score, threshold), score}));
}

}  // namespace poprt::compiler::onnx
