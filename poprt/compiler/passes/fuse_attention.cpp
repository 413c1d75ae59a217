// Replaces the nodes that exporters write for attention with one Attention primitive, which never stores the whole
// matrix of scores. The pattern ends at the last matmul:
//
//   scores  = matmul(Q * a, K^T * b) * c               Each scale is a constant number, and may be missing.
//   masked  = scores, after up to three maskings:      scores + mask, or Where(condition, scores, constant fill)
//   weights = softmax(masked)
//   result  = matmul(weights, V)                       PyTorch first replaces NaN weights with 0.
//
// The primitive takes one scale, one additive mask, and flags that say which scores to keep; the others count as 0. So
// the scales are multiplied together, and the maskings are combined. A Where drops a score and then adds its fill, so
// that what it replaces never reaches the result, not even as a NaN.
#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
namespace {

constexpr std::size_t kMaxMaskings = 3;
constexpr double kMaxScaleExponent = 16;

/// One operation between the scaled scores and the softmax.
struct Masking {
  Value scores;  // Its operand that leads back to matmul(Q, K^T).
  Value mask;    // What an Add adds, or the constant that a Where fills with.

  std::optional<Value> condition;  // Only for a Where.
  bool fillsWhereTrue = true;
};

struct Scores {
  Scaled product;                 // matmul(Q, K^T), and the scale that follows it.
  std::vector<Masking> maskings;  // From the softmax backwards.
};

/// One that nothing has been fused into, and whose weights are in their own layout.
bool isPlainMatMul(const Node& node) {
  const auto* matMul = node.as<MatMul>();
  return matMul != nullptr && matMul->epilogue == Epilogue() && matMul->packedColumns == 0;
}

/// The weights, if the value is Where(IsNaN(weights), 0, weights). PyTorch writes that so that a row whose keys are all
/// masked gives zeros.
std::optional<Value> withoutNanGuard(const Rewriter& graph, Value value) {
  const auto select = argumentsOf(graph, value, Opcode::kSelect);
  if (select.empty()) return std::nullopt;
  const auto [condition, ifTrue, ifFalse] = std::tie(select[0], select[1], select[2]);
  const auto tested = argumentsOf(graph, condition, Opcode::kIsNan);
  if (graph.scalarOf(ifTrue) != 0.0 || tested.empty() || tested[0] != ifFalse || graph.useCount(condition) != 1)
    return std::nullopt;
  return ifFalse;
}

/// Each masking that the value could be. An Add gives two, because either of its operands may be the scores. A value
/// that is used elsewhere gives none, because it must still be computed.
std::vector<Masking> possibleMaskings(const Rewriter& graph, Value value) {
  if (graph.useCount(value) != 1) return {};
  std::vector<Masking> maskings;
  for (const auto& [scores, mask] : inEitherOrder(graph, value, Opcode::kAdd)) maskings.push_back({scores, mask});

  if (const auto select = argumentsOf(graph, value, Opcode::kSelect); !select.empty()) {
    const auto [condition, ifTrue, ifFalse] = std::tie(select[0], select[1], select[2]);
    const auto isFill = [&](Value operand) { return graph.scalarOf(operand).has_value(); };
    if (isFill(ifTrue))
      maskings.push_back({.scores = ifFalse, .mask = ifTrue, .condition = condition, .fillsWhereTrue = true});
    if (isFill(ifFalse))
      maskings.push_back({.scores = ifTrue, .mask = ifFalse, .condition = condition, .fillsWhereTrue = false});
  }
  return maskings;
}

/// Walks back from the softmax's input, through maskings, to a scaled matmul that nothing else uses.
///
/// An Add does not show which of its operands is the mask, so this is a breadth-first search over both choices. The
/// match with the fewest maskings wins.
std::optional<Scores> findScores(const Rewriter& graph, Value softmaxInput) {
  std::deque<std::vector<Masking>> paths(1);  // The first path is empty: the scores may not be masked at all.
  for (; !paths.empty(); paths.pop_front()) {
    const std::vector<Masking>& path = paths.front();
    const Value reached = path.empty() ? softmaxInput : path.back().scores;
    const Scaled product = withoutScale(graph, reached);
    if (product.exclusive && isPlainMatMul(graph[product.value])) return Scores{product, path};
    if (path.size() == kMaxMaskings) continue;
    for (const Masking& masking : possibleMaskings(graph, reached)) paths.emplace_back(path).push_back(masking);
  }
  return std::nullopt;
}

/// The primitive's operands that do what all the maskings do: the mask and, if there is a Where, the flags. The
/// maskings are applied in the model's order, because a Where discards what was added before it.
std::vector<Value> combineMaskings(Builder& graph, const std::vector<Masking>& maskings) {
  std::optional<Value> total;
  std::optional<Value> keep;
  for (const Masking& masking : maskings | std::views::reverse) {
    const Value mask = masking.mask;
    if (!masking.condition) {
      total = total ? graph.apply(Opcode::kAdd, {*total, mask}) : mask;
      continue;
    }
    const auto select = [&](Value ifKept, Value ifFilled) {
      if (masking.fillsWhereTrue) std::swap(ifKept, ifFilled);
      return graph.apply(Opcode::kSelect, {*masking.condition, ifKept, ifFilled});
    };
    const Value zero = graph.scalarLike(mask, 0);
    total = select(total.value_or(zero), mask);
    keep = select(keep ? *keep : graph.scalarLike(mask, 1), zero);
  }
  std::vector<Value> operands;
  if (total) operands.push_back(*total);
  if (keep) operands.push_back(*keep);
  return operands;
}

/// What the pattern has matched.
struct AttentionParts {
  Scaled query;          // [batch, heads, queries, depth], in which the first two axes may be missing.
  Scaled transposedKey;  // [batch, heads, depth, keys]
  Value value;           // [batch, heads, keys, depth]
  Scores scores;
  bool hasNanGuard;
};

/// The primitive's operands and result are [batch, tokens, heads, depth]. The projections around attention have that
/// layout too, so the transpositions that are added here cancel against the exporter's own.
Value emitAttention(Builder& graph, const AttentionParts& parts, const Sizes& resultShape) {
  const Shape swapHeadsAndTokens = {0, 2, 1, 3};
  const Shape keysBeforeHeads = {0, 3, 1, 2};
  std::vector<Value> operands = {graph.transpose(graph.withRank(parts.query.value, 4), swapHeadsAndTokens),
                                 graph.transpose(graph.withRank(parts.transposedKey.value, 4), keysBeforeHeads),
                                 graph.transpose(graph.withRank(parts.value, 4), swapHeadsAndTokens)};
  for (const Value operand : combineMaskings(graph, parts.scores.maskings)) {
    // The primitive broadcasts these along every axis but that of the keys.
    const Value mask = graph.withRank(operand, 4);
    const Size keys = graph.typeOf(parts.scores.product.value).size(-1);
    operands.push_back(graph.broadcast(mask, broadcastShapes(graph.shapeOf(mask), {keys})));
  }
  const auto scale = static_cast<float>(parts.scores.product.factor * parts.query.factor * parts.transposedKey.factor);
  const Value result = graph.emit(Attention{scale, parts.hasNanGuard}, operands);
  return graph.reshape(graph.transpose(result, swapHeadsAndTokens), resultShape);
}

std::optional<Value> matchAttention(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  if (!isPlainMatMul(node)) return std::nullopt;
  const std::optional<Value> guarded = withoutNanGuard(graph, node.operands[0]);
  const Value weights = guarded.value_or(node.operands[0]);
  if (graph[weights].as<Softmax>() == nullptr) return std::nullopt;

  if (node.type.rank() > 4) return decline(node, "it has more than four axes");
  // The guard against NaN reads the weights twice.
  if (graph.useCount(node.operands[0]) != 1 || graph.useCount(weights) != (guarded ? 2 : 1))
    return decline(node, "its attention weights are used elsewhere too");
  const std::optional<Scores> scores = findScores(graph, graph[weights].operands[0]);
  if (!scores)
    return decline(node, "its scores are not a scaled product that only the softmax uses, under at most three masks");
  const Node& product = graph[scores->product.value];
  if (product.placement != node.placement) return decline(node, "its two products are on different IPUs or stages");

  const AttentionParts parts{withoutScale(graph, product.operands[0]), withoutScale(graph, product.operands[1]),
                             node.operands[1], *scores, guarded.has_value()};
  // The primitive scales after multiplying, so the unscaled product must be in range too.
  if (std::abs(std::log2(std::abs(parts.query.factor * parts.transposedKey.factor))) > kMaxScaleExponent ||
      std::abs(std::log2(std::abs(scores->product.factor))) > kMaxScaleExponent)
    return decline(node, "its scale is extreme");
  if (product.type != graph.typeOf(node.operands[0])) return decline(node, "its mask is larger than its scores");
  const auto hasAllHeads = [&](Value operand) {
    const TensorType& type = graph.typeOf(operand);
    return type.shape.part(0, type.rank() - 2) == node.type.shape.part(0, node.type.rank() - 2);
  };
  if (!std::ranges::all_of(std::array{parts.query.value, parts.transposedKey.value, parts.value}, hasAllHeads))
    return decline(node, "its query, key or value is broadcast over the batch or the heads");

  // If the user has kept the softmax or the last product out of float16, the fused node stays out too.
  graph.setKeepsFloat32(graph[weights].keepsFloat32 || node.keepsFloat32);
  return emitAttention(graph, parts, node.type.shape);
}

}  // namespace

Graph fuseAttention(Graph graph) { return Rewriter::sweep(std::move(graph), matchAttention); }

}  // namespace poprt::compiler::passes
