// The three operators for ensembles of decision trees.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "poprt/compiler/onnx/operators/forest_builder.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/scores.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

enum class Aggregate { kAverage, kSum, kMin, kMax };  // As TreeEnsemble numbers them.

template <typename Enum>
Enum enumNamed(std::string_view role, std::string_view name, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) fail("unknown {} '{}'", role, name);
  return static_cast<Enum>(found - names.begin());
}

template <typename Enum>
Enum enumNumbered(std::string_view role, int64_t number, Enum last) {
  if (number < 0 || number > static_cast<int64_t>(last)) fail("unknown {} {}", role, number);
  return static_cast<Enum>(number);
}

template <typename List>
List ofLength(std::size_t length, std::string_view name, List list) {
  if (list.size() != length) fail("attribute '{}' has {} values, not {}", name, list.size(), length);
  return list;
}

Shape integersOfLength(OnnxNode& node, std::size_t length, const std::string& name) {
  return ofLength(length, name, node.attribute<Shape>(name).value_or(Shape()));
}

/// Whether NaN passes each test.
Shape nanFlagsOf(OnnxNode& node, std::size_t count) {
  numbersIn(node, {"nodes_hitrates", "nodes_hitrates_as_tensor"});  // A hint about speed.
  Shape flags = node.attribute<Shape>("nodes_missing_value_tracks_true").value_or(Shape());
  return flags.empty() ? Shape(count) : ofLength(count, "nodes_missing_value_tracks_true", std::move(flags));
}

/// Finds a node by its tree's id and its own.
class NodeIds {
 public:
  NodeIds(const Shape& trees, const Shape& nodes) {
    for (int64_t index = 0; index < std::ssize(trees); ++index) sorted_.push_back({trees[index], nodes[index], index});
    std::ranges::sort(sorted_);
    const auto twice =
        std::ranges::adjacent_find(sorted_, [](auto& a, auto& b) { return a[0] == b[0] && a[1] == b[1]; });
    if (twice != sorted_.end()) fail("tree {} has two nodes {}", (*twice)[0], (*twice)[1]);
  }

  int64_t operator()(int64_t tree, int64_t node) const {
    const auto found = std::ranges::lower_bound(sorted_, std::array<int64_t, 3>{tree, node, 0});
    if (found == sorted_.end() || (*found)[0] != tree || (*found)[1] != node)
      fail("tree {} has no node {}", tree, node);
    return (*found)[2];
  }

 private:
  std::vector<std::array<int64_t, 3>> sorted_;
};

/// The form of the classifier and the regressor. The attributes of their votes start with `prefix`.
Trees readTreesWithIds(OnnxNode& node, const std::string& prefix) {
  const auto treeIds = node.required<Shape>("nodes_treeids");
  const std::size_t count = treeIds.size();
  const NodeIds find(treeIds, integersOfLength(node, count, "nodes_nodeids"));
  const auto modes = ofLength(count, "nodes_modes", node.required<std::vector<std::string>>("nodes_modes"));
  const auto thresholds = ofLength(count, "nodes_values", numbersIn(node, {"nodes_values", "nodes_values_as_tensor"}));
  const Shape features = integersOfLength(node, count, "nodes_featureids");
  const Shape ifTrue = integersOfLength(node, count, "nodes_truenodeids");
  const Shape ifFalse = integersOfLength(node, count, "nodes_falsenodeids");
  const Shape nanFlags = nanFlagsOf(node, count);
  Trees trees;
  std::set<int64_t> seen;
  for (std::size_t index = 0; index < count; ++index) {
    if (seen.insert(treeIds[index]).second) trees.roots.push_back(std::ssize(trees.nodes));
    const auto mode = enumNamed<Trees::Mode>(
        "mode", modes[index],
        {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF"});
    trees.nodes.push_back(mode == Trees::Mode::kLeaf
                              ? Trees::Node()
                              : Trees::Node{mode, nanFlags[index] != 0, features[index], thresholds[index],
                                            find(treeIds[index], ifTrue[index]), find(treeIds[index], ifFalse[index])});
  }

  const std::vector<double> weights = numbersIn(node, {prefix + "weights", prefix + "weights_as_tensor"});
  const Shape voteTrees = integersOfLength(node, weights.size(), prefix + "treeids");
  const Shape leaves = integersOfLength(node, weights.size(), prefix + "nodeids");
  const Shape targets = integersOfLength(node, weights.size(), prefix + "ids");
  for (std::size_t vote = 0; vote < weights.size(); ++vote)
    trees.nodes[find(voteTrees[vote], leaves[vote])].votes.push_back({targets[vote], weights[vote]});
  return trees;
}

/// Turns a test for membership into a chain of tests for equality. Its set ends at a NaN.
void chainMembers(Trees& trees, std::size_t index, std::span<const double>& members) {
  const auto end = std::ranges::find_if(members, [](double member) { return std::isnan(member); });
  if (end == members.end()) fail("its membership_values lack a set");
  trees.nodes[index].mode = Trees::Mode::kEqual;
  trees.nodes[index].threshold = NAN;
  for (const double member : std::span(members.begin(), end)) {
    Trees::Node link = trees.nodes[index];
    link.threshold = member;
    link.nanIsTrue = false;
    trees.nodes[index].ifFalse = std::ssize(trees.nodes);
    trees.nodes.push_back(std::move(link));
  }
  members = {end + 1, members.end()};
}

/// TreeEnsemble's form, in which the leaves have lists of their own.
Trees readTreesWithLeafLists(OnnxNode& node) {
  constexpr Trees::Mode kMember = Trees::Mode::kLeaf;  // It has that number.
  const std::vector<double> modes = numbersIn(node, {"nodes_modes"});
  const std::size_t count = modes.size();
  const auto thresholds = ofLength(count, "nodes_splits", numbersIn(node, {"nodes_splits"}));
  const Shape features = integersOfLength(node, count, "nodes_featureids");
  const Shape nanFlags = nanFlagsOf(node, count);
  const std::vector<double> weights = numbersIn(node, {"leaf_weights"});
  const Shape targets = integersOfLength(node, weights.size(), "leaf_targetids");
  const auto childrenOn = [&](const std::string& side) {
    Shape children = integersOfLength(node, count, "nodes_" + side + "nodeids");
    for (auto child = children.begin();
         const int64_t isLeaf : integersOfLength(node, count, "nodes_" + side + "leafs")) {
      if (*child < 0 || std::cmp_greater_equal(*child, isLeaf != 0 ? weights.size() : count))
        fail("it has no node {}", *child);
      *child++ += isLeaf != 0 ? std::ssize(modes) : 0;
    }
    return children;
  };
  const Shape ifTrue = childrenOn("true");
  const Shape ifFalse = childrenOn("false");
  Trees trees{.roots = node.required<Shape>("tree_roots")};
  for (std::size_t index = 0; index < count; ++index) {
    trees.nodes.push_back({enumNumbered("mode", std::lround(modes[index]), kMember), nanFlags[index] != 0,
                           features[index], thresholds[index], ifTrue[index], ifFalse[index]});
  }
  for (std::size_t leaf = 0; leaf < weights.size(); ++leaf)
    trees.nodes.push_back({.votes = {{targets[leaf], weights[leaf]}}});

  const std::vector<double> allMembers = numbersIn(node, {"membership_values"});
  std::span members(allMembers);
  for (std::size_t index = 0; index < count; ++index) {
    if (trees.nodes[index].mode == kMember) chainMembers(trees, index, members);
  }
  return trees;
}

/// float64 [N, targets]
Value aggregateVotes(OnnxNode& node, Trees trees, int64_t targets, Aggregate aggregate) {
  Builder& graph = node.graph;
  const auto count = static_cast<double>(trees.roots.size());
  const Forest forest{
      .targets = targets, .takesLeast = aggregate == Aggregate::kMin, .takesGreatest = aggregate == Aggregate::kMax};
  const Value features =
      rowsOfFeatures(node, node.inputType().element == DataType::F64 ? DataType::F64 : DataType::F32);
  const Value votes = emitForest(graph, forest, features, std::move(trees));
  if (aggregate == Aggregate::kSum) return votes;
  if (aggregate == Aggregate::kAverage) return graph.apply(kDivide, votes, count);
  return graph.apply(kSelect, {graph.apply(kIsNan, {votes}), graph.scalarLike(votes, 0), votes});
}

/// The result is float32. Targets past the last base value have none.
Value plusBaseValues(Builder& graph, Value votes, std::vector<double> base) {
  const int64_t targets = graph.typeOf(votes).dim(1);
  if (std::ssize(base) > targets) fail("it has {} base_values for {} targets", base.size(), targets);
  if (!base.empty()) {
    base.resize(targets);
    votes = graph.apply(kAdd, {votes, graph.constant(Constant::of({DataType::F64, {targets}}, base))});
  }
  return graph.cast(votes, DataType::F32);
}

std::vector<double> baseValuesOf(OnnxNode& node) { return numbersIn(node, {"base_values", "base_values_as_tensor"}); }

Results treeEnsemble(OnnxNode& node) {
  const auto aggregate = enumNumbered("aggregate_function", node.integer("aggregate_function", 1), Aggregate::kMax);
  const auto transform = enumNumbered("post_transform", node.integer("post_transform", 0), PostTransform::kProbit);
  const Value votes =
      aggregateVotes(node, readTreesWithLeafLists(node), node.required<int64_t>("n_targets"), aggregate);
  return node.graph.cast(transformScores(node.graph, votes, transform), node.inputType().element);
}

Results treeEnsembleRegressor(OnnxNode& node) {
  const auto aggregate = enumNamed<Aggregate>("aggregate_function", node.text("aggregate_function", "SUM"),
                                              {"AVERAGE", "SUM", "MIN", "MAX"});
  const Value votes = aggregateVotes(node, readTreesWithIds(node, "target_"), node.integer("n_targets", 1), aggregate);
  return transformScores(node.graph, plusBaseValues(node.graph, votes, baseValuesOf(node)), postTransformOf(node));
}

// With two classes, exporters give votes to one alone, and mean the second. Votes that are never negative are taken
// for probabilities, and others for margins.
Results treeEnsembleClassifier(OnnxNode& node) {
  Builder& graph = node.graph;
  const Column labels = columnIn(node, {"classlabels_strings", "classlabels_int64s"});
  const PostTransform transform = postTransformOf(node);
  const std::vector<double> base = baseValuesOf(node);
  Trees trees = readTreesWithIds(node, "class_");
  std::set<int64_t> voted;
  bool areProbabilities = true;
  for (const Trees::Node& each : trees.nodes) {
    for (const auto [target, weight] : each.votes) {
      voted.insert(target);
      areProbabilities = areProbabilities && weight >= 0;
    }
  }
  const bool isBinary = lengthOf(labels) == 2 && voted.size() == 1;
  const bool hasOneScore = isBinary && voted.contains(0) && base.size() < 2;
  if (isBinary && !hasOneScore && !base.empty())
    fail(
        "its base_values are ambiguous: with votes for one of two classes, give the votes to class 0, and one base "
        "value");
  const Value votes = aggregateVotes(node, std::move(trees), hasOneScore ? 1 : lengthOf(labels), Aggregate::kSum);
  const Value scores = plusBaseValues(graph, votes, base);
  const Value winners =
      isBinary ? labelsByThreshold(node, labels, graph.slice(scores, 1, *voted.begin(), 1), areProbabilities ? 0.5 : 0)
               : labelsOfLargest(node, labels, scores);
  return std::vector{winners, hasOneScore ? scoresOfBothClasses(graph, scores, transform, areProbabilities)
                                          : transformScores(graph, scores, transform)};
}

}  // namespace

LoweringTable treeOperators() {
  return {
      {"ai.onnx.ml::TreeEnsemble", treeEnsemble},
      {"ai.onnx.ml::TreeEnsembleClassifier", treeEnsembleClassifier},
      {"ai.onnx.ml::TreeEnsembleRegressor", treeEnsembleRegressor},
  };
}

}  // namespace poprt::compiler::onnx
