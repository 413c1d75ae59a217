// Linear models and support vector machines.
#include <algorithm>
#include <numeric>

#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/scores.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// [rows, columns], from an attribute that has them row by row.
Value matrixIn(OnnxNode& node, std::string_view name, int64_t rows, DataType element = DataType::F32) {
  const std::vector<double> numbers = numbersIn(node, {name});
  if (rows < 1 || numbers.empty() || std::ssize(numbers) % rows != 0)
    fail("attribute '{}' has {} numbers, which do not make {} rows", name, numbers.size(), rows);
  return node.graph.constant(Constant::of({element, {rows, std::ssize(numbers) / rows}}, numbers));
}

Value timesTransposed(Builder& graph, Value left, Value right) {
  return graph.emit(MatMul(), {left, graph.transpose(right, {1, 0})});
}

/// [N, outputs]. There may be no intercept, one for all, or one for each.
Value linearScores(OnnxNode& node, int64_t outputs, const std::vector<double>& intercepts) {
  Builder& graph = node.graph;
  const Value weights = matrixIn(node, "coefficients", outputs);
  const Value scores =
      timesTransposed(graph, rowsOfFeatures(node, DataType::F32, graph.typeOf(weights).dim(1)), weights);
  if (intercepts.empty()) return scores;
  const TensorType type{DataType::F32, {intercepts.size() == 1 ? 1 : outputs}};
  return graph.apply(kAdd, {scores, graph.constant(Constant::of(type, intercepts))});
}

Column classLabelsOf(OnnxNode& node) { return columnIn(node, {"classlabels_strings", "classlabels_ints"}); }

Results linearRegressor(OnnxNode& node) {
  const Value scores = linearScores(node, node.integer("targets", 1), numbersIn(node, {"intercepts"}));
  return transformScores(node.graph, scores, postTransformOf(node));
}

Results linearClassifier(OnnxNode& node) {
  node.flag("multi_class");  // It says how the model was trained.
  const Column labels = classLabelsOf(node);
  const std::vector<double> intercepts = numbersIn(node, {"intercepts"});
  const int64_t outputs = intercepts.empty() ? lengthOf(labels) : std::ssize(intercepts);
  const Value scores = linearScores(node, outputs, intercepts);
  const PostTransform transform = postTransformOf(node);
  if (outputs > 1)
    return std::vector{labelsOfLargest(node, labels, scores), transformScores(node.graph, scores, transform)};
  return std::vector{labelsByThreshold(node, labels, scores, 0),
                     scoresOfBothClasses(node.graph, scores, transform, true)};
}

/// float64 [N, vectors]: the kernel of each row with each support vector. In float32, a distance that comes from a
/// product would be lost where features are large.
Value kernelValues(OnnxNode& node, int64_t vectors) {
  Builder& graph = node.graph;
  const std::string kernel = node.text("kernel_type", "LINEAR");
  std::vector<double> parameters = numbersIn(node, {"kernel_params"});
  parameters.resize(3);
  const auto [gamma, offset, degree] = std::tuple(parameters[0], parameters[1], parameters[2]);
  const Value support = matrixIn(node, "support_vectors", vectors, DataType::F64);
  const Value rows = rowsOfFeatures(node, DataType::F64, graph.typeOf(support).dim(1));
  const Value products = timesTransposed(graph, rows, support);
  if (kernel == "LINEAR") return products;
  if (kernel == "RBF") {
    const auto squares = [&](Value x) { return graph.reduce(graph.apply(kMultiply, {x, x}), Reduction::kSum, {1}); };
    const Value both = graph.apply(kAdd, {squares(rows), graph.reshape(squares(support), {vectors})});
    const Value isInfinite = graph.apply(kEqual, both, std::numeric_limits<double>::infinity());
    const Value distances =
        graph.apply(kSelect, {isInfinite, both, graph.apply(kSubtract, {both, graph.apply(kMultiply, products, 2)})});
    return graph.apply(kExp, {graph.apply(kMultiply, distances, -gamma)});
  }
  const Value shifted = graph.apply(kAdd, graph.apply(kMultiply, products, gamma), offset);
  if (kernel == "POLY") return graph.apply(kPower, shifted, degree);
  if (kernel != "SIGMOID") fail("unknown kernel_type '{}'", kernel);
  return graph.apply(kTanh, {shifted});
}

/// With no support vectors, it is a linear model.
Value scoresWithoutVectors(OnnxNode& node, int64_t outputs) {
  for (const std::string_view unused : {"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"})
    node.anyAttribute(unused);
  std::vector<double> intercepts = numbersIn(node, {"rho"});
  intercepts.resize(1);
  return linearScores(node, outputs, intercepts);
}

Results svmRegressor(OnnxNode& node) {
  Builder& graph = node.graph;
  postTransformOf(node);  // ONNX Runtime applies none.
  const int64_t vectors = node.integer("n_supports", 0);
  const auto scoreByVectors = [&] {
    const Value values = kernelValues(node, vectors);
    const Value sum = timesTransposed(graph, values, matrixIn(node, "coefficients", 1, DataType::F64));
    return graph.apply(kAdd, {sum, graph.reshape(matrixIn(node, "rho", 1, DataType::F64), {})});
  };
  const Value score = graph.cast(vectors == 0 ? scoresWithoutVectors(node, 1) : scoreByVectors(), DataType::F32);
  if (!node.flag("one_class")) return score;
  const Value isInside = graph.apply(kLess, {graph.scalarLike(score, 0), score});
  return graph.apply(kSelect, {isInside, graph.scalarLike(score, 1), graph.scalarLike(score, -1)});
}

/// Each pair of classes has a machine of its own, and each class a *side* in C - 1 of them. Sides are numbered by
/// their class and then by their opponent, as LIBSVM stores their coefficients.
struct ClassPairs {
  explicit ClassPairs(int64_t classes) : pairOfSide(classes * (classes - 1)) {
    for (int64_t first = 0; first < classes; ++first) {
      for (int64_t second = first + 1; second < classes; ++second) {
        const int64_t pair = std::ssize(firstSides);
        pairOfSide[firstSides.emplace_back(first * (classes - 1) + second - 1)] = pair;
        pairOfSide[secondSides.emplace_back(second * (classes - 1) + first)] = pair + std::ssize(pairOfSide) / 2;
      }
    }
  }

  Shape firstSides;
  Shape secondSides;
  Shape pairOfSide;  // For a second side, plus the number of pairs.
};

Value takeColumns(Builder& graph, Value matrix, const Shape& columns) {
  return graph.emit(Gather{1}, {matrix, graph.indices({std::ssize(columns)}, columns)});
}

/// float32 [N, pairs], which is positive where a pair's first class wins.
Value pairwiseScores(OnnxNode& node, const Shape& vectorsPerClass, const ClassPairs& pairs) {
  Builder& graph = node.graph;
  if (std::ranges::min(vectorsPerClass) < 0 || std::ranges::max(vectorsPerClass) > kMaxElements)
    fail("its vectors_per_class are out of range");
  const int64_t vectors = std::reduce(vectorsPerClass.begin(), vectorsPerClass.end());
  const Value values = kernelValues(node, vectors);
  const int64_t opponents = std::ssize(vectorsPerClass) - 1;
  const Value coefficients =
      graph.reshape(matrixIn(node, "coefficients", opponents, DataType::F64), {opponents, vectors});
  std::vector<Value> sidesOfClass;
  for (int64_t start = 0; const int64_t count : vectorsPerClass) {
    sidesOfClass.push_back(
        timesTransposed(graph, graph.slice(values, 1, start, count), graph.slice(coefficients, 1, start, count)));
    start += count;
  }
  const Value sides = graph.concat(sidesOfClass, 1);
  const Value sums =
      graph.apply(kAdd, {takeColumns(graph, sides, pairs.firstSides), takeColumns(graph, sides, pairs.secondSides)});
  const Value intercepts = graph.reshape(matrixIn(node, "rho", 1, DataType::F64), {std::ssize(pairs.firstSides)});
  return graph.cast(graph.apply(kAdd, {sums, intercepts}), DataType::F32);
}

Value winsOfEachClass(Builder& graph, Value scores, int64_t classes, const ClassPairs& pairs) {
  const Value firstWins = graph.apply(kLess, {graph.scalarLike(scores, 0), scores});
  const Value wins = takeColumns(graph, graph.concat({firstWins, graph.apply(kNot, {firstWins})}, 1), pairs.pairOfSide);
  const Size rows = graph.typeOf(scores).size(0);
  const Value byClass = graph.reshape(graph.cast(wins, DataType::F32), {rows, classes, classes - 1});
  return graph.reshape(graph.reduce(byClass, Reduction::kSum, {2}), {rows, classes});
}

/// By Platt's sigmoid for each pair.
Value probabilitiesOfClasses(Builder& graph, Value scores, int64_t classes, const std::vector<double>& slopes,
                             const std::vector<double>& offsets) {
  constexpr double kLeastProbability = 1e-7;
  const TensorType row{DataType::F32, {graph.typeOf(scores).size(1)}};
  const Value scaled = graph.apply(kMultiply, {scores, graph.constant(Constant::of(row, slopes))});
  const Value logits = graph.apply(kNegate, {graph.apply(kAdd, {scaled, graph.constant(Constant::of(row, offsets))})});
  return graph.emit(CoupleProbabilities{classes},
                    {graph.clamp(graph.apply(kSigmoid, {logits}), kLeastProbability, 1 - kLeastProbability)});
}

Results svmClassifier(OnnxNode& node) {
  Builder& graph = node.graph;
  const Column labels = classLabelsOf(node);
  const int64_t classes = lengthOf(labels);
  const PostTransform transform = postTransformOf(node);
  const Shape vectorsPerClass = node.attribute<Shape>("vectors_per_class").value_or(Shape());
  if (std::ranges::all_of(vectorsPerClass, [](int64_t count) { return count == 0; })) {
    const Value scores = scoresWithoutVectors(node, classes);
    return std::vector{labelsOfLargest(node, labels, scores), transformScores(graph, scores, transform)};
  }
  if (classes < 2 || classes > CoupleProbabilities::kMaxClasses || std::ssize(vectorsPerClass) != classes)
    fail("it needs 2 to {} labels, and vectors_per_class for each", CoupleProbabilities::kMaxClasses);
  const ClassPairs pairs(classes);
  Value scores = pairwiseScores(node, vectorsPerClass, pairs);
  const Value winners = labelsOfLargest(node, labels, winsOfEachClass(graph, scores, classes, pairs));
  const std::vector<double> slopes = numbersIn(node, {"prob_a"});
  const std::vector<double> offsets = numbersIn(node, {"prob_b"});
  if (slopes.empty() && classes == 2)
    return std::vector{winners, scoresOfBothClasses(graph, scores, transform, transform != PostTransform::kNone)};
  if (!slopes.empty()) scores = probabilitiesOfClasses(graph, scores, classes, slopes, offsets);
  return std::vector{winners, transformScores(graph, scores, transform)};
}

}  // namespace

LoweringTable linearModelOperators() {
  return {
      {"ai.onnx.ml::LinearClassifier", linearClassifier},
      {"ai.onnx.ml::LinearRegressor", linearRegressor},
      {"ai.onnx.ml::SVMClassifier", svmClassifier},
      {"ai.onnx.ml::SVMRegressor", svmRegressor},
  };
}

}  // namespace poprt::compiler::onnx
