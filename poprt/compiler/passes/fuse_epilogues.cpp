#include <algorithm>
#include <cmath>

#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler {
namespace {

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

  /// Returns false if the operation cannot follow what the epilogue already does.
  bool absorb(Opcode opcode, Value other) {
    if (epilogue_.activation) return false;
    if (opcode == Opcode::kMax || opcode == Opcode::kMin) return clamp(opcode, other);
    if (opcode == Opcode::kAdd) return !epilogue_.clamps() && add(other);
    if (opcode == Opcode::kMultiply) return !epilogue_.clamps() && scale(other);
    if (Epilogue::isActivation(opcode)) epilogue_.activation = opcode;
    return epilogue_.activation.has_value();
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
  bool clamp(Opcode opcode, Value other) {
    const auto bound = static_cast<float>(graph_.scalarOf(other).value_or(NAN));
    if (std::isnan(bound)) return false;
    for (float* limit : {&epilogue_.low, &epilogue_.high}) {
      *limit = opcode == Opcode::kMax ? std::max(*limit, bound) : std::min(*limit, bound);
    }
    return true;
  }

  bool add(Value other) {
    if (isPerColumn(graph_, other, node_.type)) {
      const Value vector = asColumnVector(graph_, other, node_.type);
      bias_ = bias_ ? graph_.apply(Opcode::kAdd, {*bias_, vector}) : vector;
      return true;
    }
    if (residual_ || graph_.typeOf(other) != node_.type) return false;
    residual_ = other;
    return true;
  }

  // The last axis of the weights is the result's columns, so scaling them scales the product.
  bool scale(Value other) {
    const float largest = node_.type.element == DataType::F16 ? 16 : 1e6;  // Or the weights might overflow.
    const Constant* factors = graph_[other].constant();
    if (residual_ || factors == nullptr || graph_[weights_].constant() == nullptr ||
        !isPerColumn(graph_, other, node_.type) ||
        !std::ranges::all_of(factors->values<float>(), [&](float factor) { return std::abs(factor) <= largest; })) {
      return false;
    }
    const Value vector = asColumnVector(graph_, other, node_.type);
    weights_ = graph_.apply(Opcode::kMultiply, {weights_, vector});
    if (bias_) bias_ = graph_.apply(Opcode::kMultiply, {*bias_, vector});
    return true;
  }

  Builder& graph_;
  const Node& node_;
  Epilogue epilogue_;
  Value weights_;
  std::optional<Value> bias_;
  std::optional<Value> residual_;
};

std::optional<Value> fuseIntoProduct(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  const std::optional<Opcode> opcode = opcodeOf(node);
  if (!opcode || node.operands.size() > 2) return std::nullopt;
  // The binary operations that can be absorbed all commute.
  const Value first = node.operands.front();
  const Value last = node.operands.back();
  for (const auto& [candidate, other] : {std::pair(first, last), std::pair(last, first)}) {
    const Node& source = graph[candidate];
    if (!Product::isOne(source) || graph.useCount(candidate) != 1 || source.type != node.type) continue;
    if ((node.keepsFloat32 && !source.keepsFloat32) || node.placement != source.placement) continue;
    if (Product product(graph, source); product.absorb(*opcode, other)) return product.emit();
  }
  return std::nullopt;
}

}  // namespace

Graph fuseEpilogues(Graph graph) { return Rewriter::sweep(std::move(graph), fuseIntoProduct); }

}  // namespace poprt::compiler
