// PopRT's AttentionMask only lowers the scores between two requests of a pack. A large score outweighs that, and a NaN
// or an infinity survives both the addition and a weight of zero. So this pass follows the mask to its softmax, and on
// to the product with the values:
//
//   weights = softmax(Where(apart, -infinity, scores + mask))
//   result  = matmul(weights, values with zeros for what is not finite), and NaN for the request that owns such a value
#include <limits>
#include <map>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
namespace {

/// The distance between two tokens' ids, if the value is AttentionMask's -10000 * tanh(distance).
std::optional<Value> distanceInMask(const Builder& graph, Value value) {
  const auto factors = argumentsOf(graph, value, Opcode::kMultiply);
  if (factors.empty() || graph.scalarOf(factors[1]) != -10000.0) return std::nullopt;
  const auto distance = argumentsOf(graph, factors[0], Opcode::kTanh);
  if (distance.empty() || opcodeOf(graph[distance[0]]) != Opcode::kAbs) return std::nullopt;
  return distance[0];
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Weighs values [..., keys, depth] by `weigh`, which never sees one that is not finite. `apart` is [..., queries,
/// keys].
Value weighApart(Builder& graph, Value values, Value apart, const std::function<Value(Value)>& weigh) {
  using enum Opcode;
  const TensorType& type = graph.typeOf(values);
  const Value isFinite = graph.apply(kLess, graph.apply(kAbs, {values}), kInfinity);
  const Value result = weigh(graph.apply(kSelect, {isFinite, values, graph.scalarLike(values, 0)}));

  const auto asZerosAndOnes = [&](Value flags) { return graph.cast(graph.apply(kNot, {flags}), type.element); };
  const Value spoiltKeys = graph.reduce(asZerosAndOnes(isFinite), Reduction::kMax, {type.rank() - 1});
  const Value together =
      graph.broadcast(asZerosAndOnes(apart), broadcastShapes(graph.shapeOf(apart), Shape{1, type.dim(-2)}));
  const Value isSound = graph.apply(kEqual, graph.emit(MatMul(), {together, spoiltKeys}), 0);
  return graph.apply(kSelect, {isSound, result, graph.scalarLike(result, std::numeric_limits<double>::quiet_NaN())});
}

/// For the operators that are lowered straight to the primitive.
Value attendApart(Builder& graph, const Node& attention, Value apart) {
  const Shape swapHeadsAndTokens = {0, 2, 1, 3};
  std::vector<Value> operands = attention.operands;
  const Value mask = operands[3];
  if (operands.size() == 4) operands.push_back(graph.filled(graph.typeOf(mask), 1));
  operands[3] = graph.apply(Opcode::kSelect, {apart, graph.scalarLike(mask, -kInfinity), mask});
  operands[4] = graph.apply(Opcode::kSelect, {apart, graph.scalarLike(operands[4], 0), operands[4]});
  const Value result = weighApart(graph, graph.transpose(operands[2], swapHeadsAndTokens), apart, [&](Value values) {
    operands[2] = graph.transpose(values, swapHeadsAndTokens);
    return graph.transpose(graph.emit(*attention.primitive(), operands), swapHeadsAndTokens);
  });
  return graph.transpose(result, swapHeadsAndTokens);
}

class Confiner {
 public:
  std::optional<Value> operator()(Rewriter& graph, Value root) {
    const Node& node = graph[root];
    if (const std::optional<Value> distance = distanceInMask(graph, root))
      masked_[root] = {graph.apply(Opcode::kLess, {graph.scalarLike(*distance, 0), *distance})};
    const auto operand = std::ranges::find_if(node.operands, [&](Value each) { return masked_.contains(each); });
    if (operand == node.operands.end()) return std::nullopt;
    const auto [apart, areWeights] = masked_.at(*operand);
    const auto position = operand - node.operands.begin();

    if (node.as<Softmax>() != nullptr) {
      const Value scores = graph.apply(Opcode::kSelect, {apart, graph.scalarLike(root, -kInfinity), *operand});
      const Value weights = graph.emit(*node.primitive(), {scores});
      masked_[weights] = {apart, true};
      return weights;
    }
    if (node.as<Attention>() != nullptr && position == 3) return attendApart(graph, node, apart);
    if (node.as<MatMul>() != nullptr && areWeights && position == 0) {
      return weighApart(graph, node.operands[1], apart,
                        [&](Value values) { return graph.emit(*node.primitive(), {*operand, values}); });
    }
    if (node.as<Elementwise>() != nullptr) {
      masked_[root] = {apart, areWeights};
    } else if (node.as<Reshape>() != nullptr || node.as<Copy>() != nullptr) {
      masked_[root] = {graph.emit(*node.primitive(), {graph.broadcast(apart, graph.shapeOf(*operand))}), areWeights};
    } else if (!areWeights || node.as<MatMul>() != nullptr) {
      fail(
          "node '{}' uses an AttentionMask in a way that could let one request change another; add the mask to the "
          "scores of a Softmax, and multiply that by the values",
          node.name);
    }
    return std::nullopt;
  }

 private:
  /// A value that follows from a mask.
  struct Masked {
    Value apart;              // Flags that broadcast to it: whether its two tokens are of different requests.
    bool areWeights = false;  // It has been through the softmax.
  };
  std::map<Value, Masked> masked_;
};

}  // namespace

Graph confineRequests(Graph graph) { return Rewriter::sweep(std::move(graph), Confiner()); }

}  // namespace poprt::compiler::passes
