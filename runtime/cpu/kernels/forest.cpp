// Decision trees. Which way a walk goes cannot be predicted, and each test waits for the one before. So several walks
// go side by side, with no branch, until the last has reached its leaf.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

using program::Forest;
using program::Range;

/// A test has a latency of about twenty cycles, and takes about three of the core's. More walks would only wait longer
/// for the deepest among them.
constexpr int kWalksAtOnce = 8;

/// The rows that go through one tree before the next, so that the tree stays in the cache, as long as they do too.
constexpr int64_t kMostRowsInBlock = 512;
constexpr int64_t kFewestRowsInBlock = 32;
constexpr int64_t kBytesOfRowBlock = 128 << 10;

/// With too few rows for two blocks, the trees are shared out instead, in parts of at least this many walks.
constexpr int64_t kWalksInPart = 128;
constexpr int64_t kMostParts = 16;

template <typename T>
class ForestWalker {
 public:
  using Word = Forest::Word<T>;

  ForestWalker(const Forest& forest, OperandTypes operands)
      : forest_(forest),
        width_(operands[0].dim(1)),
        lastNode_(operands[1].dim(0) - 1),
        voteCount_(operands[3].dim(0)),
        combines_(forest.takesLeast || forest.takesGreatest) {}

  double noVote() const { return combines_ ? NAN : 0; }

  double combine(double sum, double vote) const {
    if (!combines_) return sum + vote;
    return forest_.takesLeast ? std::fmin(sum, vote) : std::fmax(sum, vote);
  }

  /// `ranks` has those of the rows' features. It writes [rows, targets].
  void vote(const Buffers& buffers, Range trees, const Word* ranks, int64_t rows, double* sums) const {
    std::fill_n(sums, rows * forest_.targets, noVote());
    const Node* const nodes = buffers.operand<Node>(1);
    int64_t tree = trees.begin;
    int64_t row = 0;
    for (int64_t left = trees.size() * rows; left > 0; left -= kWalksAtOnce) {
      Walks walks;
      std::array<double*, kWalksAtOnce> rowSums;
      for (int walk = 0; walk < kWalksAtOnce; ++walk) {
        walks.nodes[walk] = std::min<uint64_t>(buffers.operand<Word>(2)[std::min(tree, trees.end - 1)], lastNode_);
        walks.ranks[walk] = ranks + row * width_;
        rowSums[walk] = sums + row * forest_.targets;
        if (++row == rows) row = 0, ++tree;
      }
      descend(nodes, walks);
      for (int walk = 0; walk < std::min<int64_t>(left, kWalksAtOnce); ++walk)
        count(nodes[walks.nodes[walk]], buffers.operand<Vote>(3), rowSums[walk]);
    }
  }

  void rank(const Buffers& buffers, Range rows, Word* ranks) const {
    const T* const features = buffers.operand<T>(0) + rows.begin * width_;
    std::transform(features, features + rows.size() * width_, ranks, [](T each) { return Forest::rankOf(each); });
  }

 private:
  using Node = Forest::Node<T>;
  using Vote = Forest::Vote<T>;

  struct Walks {
    std::array<uint64_t, kWalksAtOnce> nodes;
    std::array<const Word*, kWalksAtOnce> ranks;
  };

  // The tables come from an archive, so no index in them is trusted.

  void descend(const Node* nodes, Walks& walks) const {
    const auto lastFeature = static_cast<Word>(width_ - 1);
    const auto lastNode = static_cast<Word>(lastNode_);
    for (int64_t level = forest_.depth; level > 0; --level) {
      Word moved = 0;
#pragma GCC unroll 8
      for (int walk = 0; walk < kWalksAtOnce; ++walk) {
        const Node& node = nodes[walks.nodes[walk]];
        const Word rank = walks.ranks[walk][std::min(Word{node.feature}, lastFeature)];
        const Word next =
            std::min<Word>(node.next + (static_cast<Word>(rank - node.first) < node.count ? 1 : 0), lastNode);
        moved |= next ^ static_cast<Word>(std::exchange(walks.nodes[walk], next));
      }
      if (moved == 0) return;
    }
  }

  void count(const Node& leaf, const Vote* votes, double* sums) const {
    if (voteCount_ == 0) return void(*sums = combine(*sums, std::bit_cast<T>(leaf.first)));
    if (leaf.first > voteCount_ || leaf.feature > voteCount_ - leaf.first)
      fail("a leaf's votes lie outside their table");
    for (const Vote& each : std::span(votes + leaf.first, leaf.feature)) {
      if (std::cmp_greater_equal(each.target, forest_.targets)) fail("a leaf votes for an unknown target");
      sums[each.target] = combine(sums[each.target], each.weight);
    }
  }

  Forest forest_;
  int64_t width_;
  int64_t lastNode_;
  uint64_t voteCount_;
  bool combines_;
};

template <typename T>
Kernel forestKernel(const Forest& forest, OperandTypes operands) {
  using Word = Forest::Word<T>;
  const ForestWalker<T> walker(forest, operands);
  const int64_t rows = operands[0].dim(0);
  const int64_t trees = operands[2].count();
  const int64_t rankBytes = operands[0].dim(1) * operands[0].elementSize();
  const int64_t parts = rows > kFewestRowsInBlock ? 1 : std::min(trees * rows / kWalksInPart, kMostParts);
  if (parts <= 1) {
    const int64_t share = std::max(ceilDiv(rows, base::threadCount()), kFewestRowsInBlock);
    const int64_t block =
        std::clamp<int64_t>(kBytesOfRowBlock / (rankBytes + forest.targets * 8), 1, std::min(share, kMostRowsInBlock));
    const auto run = [=](const Buffers& buffers) {
      base::parallelForRanges(rows, block, [&](int64_t begin, int64_t end, int worker) {
        walker.rank(buffers, {begin, end}, buffers.scratch<Word>(worker));
        walker.vote(buffers, {0, trees}, buffers.scratch<Word>(worker), end - begin,
                    buffers.result<double>() + begin * forest.targets);
      });
    };
    return {run, block * rankBytes};
  }
  const int64_t count = rows * forest.targets;
  const int64_t stride = roundUp(count, 8);  // Whole cache lines.
  const auto run = [=](const Buffers& buffers) {
    auto* const partials = buffers.scratch<double>(0);
    auto* const ranks = reinterpret_cast<Word*>(partials + parts * stride);
    walker.rank(buffers, {0, rows}, ranks);
    base::parallelFor(parts, [&](int64_t part, int) {
      walker.vote(buffers, {trees * part / parts, trees * (part + 1) / parts}, ranks, rows, partials + part * stride);
    });
    for (int64_t index = 0; index < count; ++index) {
      double sum = walker.noVote();
      for (int64_t part = 0; part < parts; ++part) sum = walker.combine(sum, partials[part * stride + index]);
      buffers.result<double>()[index] = sum;
    }
  };
  return {run, parts * stride * static_cast<int64_t>(sizeof(double)) + rows * rankBytes};
}

}  // namespace

Kernel prepare(const Forest& forest, OperandTypes operands, const TensorType& /*result*/) {
  return (operands[0].element == DataType::F32 ? forestKernel<float> : forestKernel<double>)(forest, operands);
}

}  // namespace poprt::kernels
