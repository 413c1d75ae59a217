#include <algorithm>
#include <ranges>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler {
namespace {

bool isPlainMatMul(const Node& node) {
  const auto* matMul = node.as<MatMul>();
  return matMul != nullptr && matMul->epilogue == Epilogue() && matMul->packedColumns == 0;
}

/// PyTorch writes Where(IsNaN(weights), 0, weights), so that a wholly masked row gives zeros.
std::optional<Value> withoutNanGuard(const Rewriter& graph, Value value) {
  const auto select = argumentsOf(graph, value, Opcode::kSelect);
  if (select.empty() || graph.scalarOf(select[1]) != 0.0) return std::nullopt;
  const auto tested = argumentsOf(graph, select[0], Opcode::kIsNan);
  if (tested.empty() || tested[0] != select[2] || graph.useCount(select[0]) != 1) return std::nullopt;
  return select[2];
}

constexpr double kVanishes = -1e4;   // Beside any real score, softmax gives this no weight.
constexpr double kSwallows = -1e30;  // Adding a score to this does not change it.

/// Something that is done to the scaled scores, and amounts to adding a mask.
struct Masking {
  Value scores;
  Value mask;
  std::optional<Value> condition;  // If there is one, `mask` takes the place of the scores where it is `fillsWhere`.
  bool fillsWhere = true;
};

std::vector<Masking> maskingsOf(const Rewriter& graph, Value value) {
  if (graph.useCount(value) != 1) return {};
  std::vector<Masking> ways;
  for (const auto& [scores, mask] : inEitherOrder(graph, value, Opcode::kAdd)) ways.push_back({scores, mask});

  const auto select = argumentsOf(graph, value, Opcode::kSelect);
  for (std::size_t filler = 1; filler < select.size(); ++filler) {
    if (graph.scalarOf(select[filler]).value_or(0) <= kVanishes)
      ways.push_back({select[3 - filler], select[filler], select[0], filler == 1});
  }
  return ways;
}

struct Scores {
  Scaled product;
  std::vector<Masking> maskings;
};

/// Selecting a number is adding it, if it swallows the score. With no other masking, any that vanishes acts as one that
/// swallows: a row has no weight there, or equal weights if it has nothing else.
bool amountToAdding(const Builder& graph, const std::vector<Masking>& maskings) {
  return std::ranges::all_of(maskings, [&](const Masking& masking) {
    return !masking.condition || *graph.scalarOf(masking.mask) <= kSwallows ||
           (maskings.size() == 1 && graph.typeOf(masking.mask).element == DataType::F32);
  });
}

std::optional<Scores> matchScores(const Rewriter& graph, Value value) {
  constexpr std::size_t kMaxMaskings = 3;
  for (std::deque<Scores> pending(1); !pending.empty(); pending.pop_front()) {
    Scores& candidate = pending.front();
    const Value scores = candidate.maskings.empty() ? value : candidate.maskings.back().scores;
    candidate.product = withoutScale(graph, scores);
    if (candidate.product.exclusive && isPlainMatMul(graph[candidate.product.value]) &&
        amountToAdding(graph, candidate.maskings))
      return candidate;
    if (candidate.maskings.size() == kMaxMaskings) continue;
    for (const Masking& masking : maskingsOf(graph, scores))
      pending.emplace_back(candidate).maskings.push_back(masking);
  }
  return std::nullopt;
}

/// The innermost masking comes first, since a later selection replaces what it added.
Value combinedMask(Builder& graph, const std::vector<Masking>& maskings) {
  std::optional<Value> total;
  for (const auto& [scores, mask, condition, fillsWhere] : maskings | std::views::reverse) {
    if (condition) {
      const Value kept = total ? *total : graph.scalarLike(mask, 0);
      const Value filler = graph.scalarLike(mask, std::min(*graph.scalarOf(mask), kSwallows));
      total = graph.apply(Opcode::kSelect, {*condition, fillsWhere ? filler : kept, fillsWhere ? kept : filler});
    } else {
      total = total ? graph.apply(Opcode::kAdd, {*total, mask}) : mask;
    }
  }
  return *total;
}

std::optional<Value> matchAttention(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  if (!isPlainMatMul(node) || node.type.rank() > 4 || graph.useCount(node.operands[0]) != 1) return std::nullopt;
  const std::optional<Value> guarded = withoutNanGuard(graph, node.operands[0]);
  const Value weights = guarded.value_or(node.operands[0]);
  if (graph[weights].as<Softmax>() == nullptr || graph.useCount(weights) != (guarded ? 2 : 1)) return std::nullopt;

  const std::optional<Scores> scores = matchScores(graph, graph[weights].operands[0]);
  if (!scores) return std::nullopt;
  const Node& product = graph[scores->product.value];
  if (product.placement != node.placement) return std::nullopt;
  const Scaled query = withoutScale(graph, product.operands[0]);
  const Scaled key = withoutScale(graph, product.operands[1]);

  graph.setKeepsFloat32(graph[weights].keepsFloat32 || node.keepsFloat32);

  // Only the mask may broadcast.
  const auto hasAllHeads = [&](Value value) {
    const Shape& shape = graph.shapeOf(value);
    return std::equal(shape.begin(), shape.end() - 2, node.type.shape.begin(), node.type.shape.end() - 2);
  };
  if (product.type != graph.typeOf(node.operands[0]) ||
      !std::ranges::all_of(std::array{query.value, key.value, node.operands[1]}, hasAllHeads)) {
    return std::nullopt;
  }

  // The primitive keeps a token's heads together, as the projections around it do, so these transpositions cancel.
  const Shape swapHeadsAndTokens = {0, 2, 1, 3};
  std::vector<Value> operands = {graph.transpose(graph.withRank(query.value, 4), swapHeadsAndTokens),
                                 graph.transpose(graph.withRank(key.value, 4), {0, 3, 1, 2}),
                                 graph.transpose(graph.withRank(node.operands[1], 4), swapHeadsAndTokens)};
  if (!scores->maskings.empty()) {
    const Value mask = graph.withRank(combinedMask(graph, scores->maskings), 4);
    operands.push_back(graph.broadcast(mask, broadcastShapes(graph.shapeOf(mask), Shape{product.type.dim(-1)})));
  }
  const Attention attention{static_cast<float>(scores->product.factor * query.factor * key.factor),
                            guarded.has_value()};
  return graph.reshape(graph.transpose(graph.emit(attention, operands), swapHeadsAndTokens), node.type.shape);
}

}  // namespace

Graph fuseAttention(Graph graph) { return Rewriter::sweep(std::move(graph), matchAttention); }

}  // namespace poprt::compiler
