#include "poprt/compiler/onnx/operators/forest_builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace poprt::compiler::onnx {
namespace {

using Mode = Trees::Mode;

/// NaN lies in no range. So a test that NaN must pass becomes its opposite, which NaN fails, with its sides swapped.
void makeNanFailEachTest(Trees& trees) {
  for (std::size_t index = 0, count = trees.nodes.size(); index < count; ++index) {
    Trees::Node& node = trees.nodes[index];
    if (node.mode == Mode::kLeaf || (!node.nanIsTrue && node.mode != Mode::kNotEqual)) continue;
    node.nanIsTrue = false;
    if (node.mode != Mode::kNotEqual && (node.mode == Mode::kEqual || std::isnan(node.threshold))) {
      // Its opposite is no range, so it takes a test for NaN first.
      Trees::Node original = node;
      node = {Mode::kLessOrEqual, false, original.feature, INFINITY, std::ssize(trees.nodes), original.ifTrue};
      trees.nodes.push_back(std::move(original));
      continue;
    }
    std::swap(node.ifTrue, node.ifFalse);
    node.mode = node.mode == Mode::kNotEqual
                    ? Mode::kEqual
                    : static_cast<Mode>(static_cast<int>(Mode::kGreater) - static_cast<int>(node.mode));
  }
}

/// The nearest T to the threshold on one side of it, or NaN if there is none.
template <typename T>
T boundTowards(double threshold, T side, bool isStrict) {
  constexpr double kLargest = std::numeric_limits<T>::max();
  const auto nearest = static_cast<T>(std::isinf(threshold) ? threshold : std::clamp(threshold, -kLargest, kLargest));
  const bool suits = nearest == threshold ? !isStrict : (nearest < threshold) == (side < 0);
  if (suits) return nearest;
  return nearest == side ? NAN : std::nextafter(nearest, side);
}

bool isTestOrPlainLeaf(const Trees::Node& node) {
  return node.mode != Mode::kLeaf || (node.votes.size() == 1 && node.votes[0].target == 0);
}

struct Visit {
  enum class State { kNew, kOpen, kDone } state = State::kNew;
  uint32_t first = 0;  // Of the node's children, or of its votes.
  int64_t depth = 0;
};

template <typename T>
class ForestLayout {
 public:
  /// Trees lie one after another, and within each, a node's children lie side by side, soon after it.
  explicit ForestLayout(const Trees& trees)
      : trees_(trees), visits_(trees.nodes.size()), holdsWeights_(std::ranges::all_of(trees.nodes, isTestOrPlainLeaf)) {
    if (!holdsWeights_) votes_.emplace_back();  // The table must not be empty, even if no leaf has a vote.
    for (const int64_t root : trees.roots) {
      layOutFrom(root);
      depth_ = std::max(depth_, visits_[root].depth);
      roots_.push_back(static_cast<Word>(nodes_.size()));
      nodes_.emplace_back();
      place(root, roots_.back());
    }
  }

  Value emit(Builder& graph, Forest forest, Value features) const {
    if (std::max(nodes_.size(), votes_.size()) > INT32_MAX) fail("the trees are past the limit of {} nodes", INT32_MAX);
    const auto table = [&](const auto& rows, int64_t width) {
      const TensorType type{sizeof(Word) == 4 ? DataType::U32 : DataType::U64, {std::ssize(rows), width}};
      return graph.constant({type, Bytes::copyOf(rows.data(), type.bytes())});
    };
    forest.depth = depth_;
    return graph.emit(forest, {features, table(nodes_, 4), table(roots_, 1), table(votes_, 2)});
  }

 private:
  using Word = Forest::Word<T>;

  /// Without recursion, since a tree may be a long chain.
  void layOutFrom(int64_t root) {
    using enum Visit::State;
    for (std::vector pending = {root}; !pending.empty();) {
      const Trees::Node& node = trees_.nodes[pending.back()];
      Visit& visit = visits_[pending.back()];
      if (visit.state == kNew && node.mode != Mode::kLeaf) {
        visit = {kOpen, static_cast<uint32_t>(nodes_.size())};
        nodes_.resize(nodes_.size() + 2);
        for (const int64_t child : {node.ifFalse, node.ifTrue}) {
          if (visits_[child].state == kOpen) fail("a tree has a cycle");
          if (visits_[child].state == kNew) pending.push_back(child);
        }
        continue;
      }
      if (visit.state == kNew && !holdsWeights_) {
        visit.first = static_cast<uint32_t>(votes_.size());
        for (const auto [target, weight] : node.votes)
          votes_.push_back({static_cast<Word>(target), static_cast<T>(weight)});
      } else if (visit.state == kOpen) {
        visit.depth = 1 + std::max(visits_[node.ifFalse].depth, visits_[node.ifTrue].depth);
        place(node.ifFalse, visit.first);
        place(node.ifTrue, visit.first + 1);
      }
      visit.state = kDone;
      pending.pop_back();
    }
  }

  /// A node with several parents has a record under each, and those all lead to the same children.
  void place(int64_t index, Word position) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    const Trees::Node& node = trees_.nodes[index];
    const Word first = visits_[index].first;
    if (node.mode == Mode::kLeaf) {
      const Word vote = holdsWeights_ ? std::bit_cast<Word>(static_cast<T>(node.votes[0].weight)) : first;
      nodes_[position] = {vote, 0, static_cast<Word>(node.votes.size()), position};
      return;
    }
    const bool hasLow = node.mode != Mode::kLessOrEqual && node.mode != Mode::kLess;
    const bool hasHigh = node.mode != Mode::kGreaterOrEqual && node.mode != Mode::kGreater;
    const T low = hasLow ? boundTowards(node.threshold, kInfinity, node.mode == Mode::kGreater) : -kInfinity;
    const T high = hasHigh ? boundTowards(node.threshold, -kInfinity, node.mode == Mode::kLess) : kInfinity;
    // The two zeros are equal, but have a rank each.
    const Word lowest = Forest::rankOf(low == 0 ? -T{0} : low);
    const Word highest = Forest::rankOf(high == 0 ? T{0} : high);
    nodes_[position] = {lowest, low <= high ? highest - lowest + 1 : 0, static_cast<Word>(node.feature), first};
  }

  const Trees& trees_;
  std::vector<Visit> visits_;
  bool holdsWeights_;  // Whether the leaves do, with no table of votes.
  std::vector<Forest::Node<T>> nodes_;
  std::vector<Word> roots_;
  std::vector<Forest::Vote<T>> votes_;
  int64_t depth_ = 0;
};

void expectIndex(std::string_view role, int64_t index, int64_t count) {
  if (index < 0 || index >= count) fail("{} {} is out of range", role, index);
}

}  // namespace

Value emitForest(Builder& graph, Forest forest, Value features, Trees trees) {
  if (trees.roots.empty()) fail("it has no trees");
  int64_t width = 1;
  for (const int64_t root : trees.roots) expectIndex("node", root, std::ssize(trees.nodes));
  for (const Trees::Node& node : trees.nodes) {
    for (const Trees::Vote& vote : node.votes) expectIndex("target", vote.target, forest.targets);
    if (node.mode == Mode::kLeaf) continue;
    for (const int64_t child : {node.ifTrue, node.ifFalse}) expectIndex("node", child, std::ssize(trees.nodes));
    expectIndex("feature", node.feature, INT32_MAX);
    width = std::max(width, node.feature + 1);
  }
  graph.requireAtMost(width, graph.typeOf(features).size(1), formatted("needs at least {} features", width));
  makeNanFailEachTest(trees);
  return graph.typeOf(features).element == DataType::F64 ? ForestLayout<double>(trees).emit(graph, forest, features)
                                                         : ForestLayout<float>(trees).emit(graph, forest, features);
}

}  // namespace poprt::compiler::onnx
