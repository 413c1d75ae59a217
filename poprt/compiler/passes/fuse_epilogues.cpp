#include <algorithm>
#include <cmath>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::passes {
namespace {

/// Why an operation cannot be fused. Nothing if it can.
using Obstacle = std::optional<std::string_view>;

/// A matmul or a convolution, taken apart so that one more operation can be added to it.
class Product {
 public:
  static bool isOne(const Node& node) {
    return node.primitive() != nullptr && epilogueOf(*node.primitive()) != nullptr &&
           computeType(node.type.element) == DataType::F32;
  }

  Product(Builder& graph, const Node& node)
      : graph_(graph), node_(node), epilogue_(*epilogueOf(*node.primitive())), weights_(node.operands[1]) {
    if (epilogue_.bias) bias_ = node.operands[2];
    if (epilogue_.residual) residual_ = node.operands.back();
  }

  static bool mayAbsorb(Opcode opcode) {
    return opcode == Opcode::kMax || opcode == Opcode::kMin || opcode == Opcode::kAdd || opcode == Opcode::kMultiply ||
           Epilogue::isActivation(opcode);
  }

  /// Takes in an operation that passes mayAbsorb, or says why it cannot.
  Obstacle absorb(Opcode opcode, Value other) {
    if (epilogue_.activation) return "nothing can follow the product's activation";
    if (opcode == Opcode::kMax || opcode == Opcode::kMin) return clamp(opcode, other);
    if (opcode == Opcode::kAdd || opcode == Opcode::kMultiply) {
      if (epilogue_.clamps()) return "arithmetic cannot follow the product's clamp";
      return opcode == Opcode::kAdd ? add(other) : scale(other);
    }
    epilogue_.activation = opcode;
    return std::nullopt;
  }

  Value emit() {
    std::vector<Value> operands = {node_.operands[0], weights_};
    if (bias_) operands.push_back(*bias_);
    if (residual_) operands.push_back(*residual_);
    epilogue_.bias = bias_.has_value();
    epilogue_.residual = residual_.has_value();
    Primitive primitive = *node_.primitive();
    *epilogueOf(primitive) = epilogue_;
    graph_.standIn(node_);
    return graph_.emit(primitive, operands);
  }

 private:
  Obstacle clamp(Opcode opcode, Value other) {
    const auto bound = static_cast<float>(graph_.scalarOf(other).value_or(NAN));
    if (std::isnan(bound)) return "its bound is not one constant number";
    for (float* limit : {&epilogue_.low, &epilogue_.high}) {
      *limit = opcode == Opcode::kMax ? std::max(*limit, bound) : std::min(*limit, bound);
    }
    return std::nullopt;
  }

  Obstacle add(Value other) {
    if (isPerColumn(graph_, other, node_.type)) {
      if (bias_ && node_.type.element == DataType::F16)
        return "the sum of two float16 biases could overflow or lose one";
      const Value vector = asColumnVector(graph_, other, node_.type);
      bias_ = bias_ ? graph_.apply(Opcode::kAdd, {*bias_, vector}) : vector;
      return std::nullopt;
    }
    if (residual_) return "the product has a residual already";
    if (graph_.typeOf(other) != node_.type) return "what it adds is neither a bias nor of the product's shape";
    residual_ = other;
    return std::nullopt;
  }

  // The last axis of the weights is the result's columns, so scaling them scales the product.
  Obstacle scale(Value other) {
    constexpr float kLargestFactor = 1e6;
    if (node_.type.element == DataType::F16) return "scaled float16 weights could overflow or lose their precision";
    const Constant* factors = graph_[other].constant();
    if (residual_) return "scaling the weights would leave the product's residual unscaled";
    if (factors == nullptr || graph_[weights_].constant() == nullptr)
      return "its factor or the weights are not constant";
    if (!isPerColumn(graph_, other, node_.type)) return "its factor is not one value for each column";
    if (!isConstantWhere(graph_, other, [](float factor) { return std::abs(factor) <= kLargestFactor; }))
      return "its factor is so large that the products might overflow";
    if (isConstantWhere(graph_, other, [](float factor) { return std::abs(factor) < 1 / kLargestFactor; }))
      return "its factors are so small that the weights might underflow";
    const Value vector = asColumnVector(graph_, other, node_.type);
    weights_ = graph_.apply(Opcode::kMultiply, {weights_, vector});
    if (bias_) bias_ = graph_.apply(Opcode::kMultiply, {*bias_, vector});
    const bool shrinks = isConstantWhere(graph_, other, [](float factor) { return std::abs(factor) <= 1; });
    if (!shrinks && !isFiniteConstant(graph_, weights_)) return "the scaled weights would not be finite";
    return std::nullopt;
  }

  Builder& graph_;
  const Node& node_;
  Epilogue epilogue_;
  Value weights_;
  std::optional<Value> bias_;
  std::optional<Value> residual_;
};

/// What keeps a node from becoming part of the product `source`, whatever the node computes.
Obstacle obstacleToMerging(const Rewriter& graph, Value source, const Node& node) {
  const Node& product = graph[source];
  if (graph.useCount(source) != 1) return "the product is used elsewhere too";
  if (product.type != node.type) return "it changes the product's shape or type";
  if (node.keepsFloat32 && !product.keepsFloat32) return "it must stay float32, and the product need not";
  if (node.placement != product.placement) return "it is on another IPU or stage than the product";
  return std::nullopt;
}

std::optional<Value> fuseIntoProduct(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const std::optional<Opcode> opcode = opcodeOf(node);
  if (!opcode || !Product::mayAbsorb(*opcode)) return std::nullopt;
  // The binary operations that can be absorbed all commute.
  const Value first = node.operands.front();
  const Value last = node.operands.back();
  Obstacle obstacle;
  for (const auto& [candidate, other] : {std::pair(first, last), std::pair(last, first)}) {
    if (!Product::isOne(graph[candidate])) continue;
    Product product(graph, graph[candidate]);
    obstacle = obstacleToMerging(graph, candidate, node);
    if (!obstacle) obstacle = product.absorb(*opcode, other);
    if (!obstacle) return product.emit();
  }
  return obstacle ? decline(node, "{}", *obstacle) : std::nullopt;
}

}  // namespace

Graph fuseEpilogues(Graph graph) { return Rewriter::sweep(std::move(graph), fuseIntoProduct); }

}  // namespace poprt::compiler::passes
