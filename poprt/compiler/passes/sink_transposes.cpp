// ONNX puts channels before the spatial axes, and the primitives put them last, so the importer wraps each convolution
// in two transpositions. Here they are pushed through whatever lies between, until they meet and cancel:
//
//   conv -> transpose -> relu -> transpose back -> conv      becomes      conv -> relu -> conv
#include <algorithm>

#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::passes {
namespace {

std::optional<Shape> permutationOf(const Builder& graph, Value value) {
  const Node& node = graph[value];
  if (const auto* copy = node.as<Copy>()) {
    const TensorType& source = graph.typeOf(node.operands[0]);
    if (source.rank() == node.type.rank() || node.type.rank() < 3) return copy->view.asPermutationOf(source.shape);
    // A view reads through reshapes, so the channels may have been last in a shape that the graph no longer shows.
    Sizes channelsLast = node.type.shape;
    channelsLast.push_back(channelsLast.at(1));
    channelsLast.erase(1);
    return isProvenEqual(source.elements(), node.type.elements()) ? copy->view.asPermutationOf(channelsLast)
                                                                  : std::nullopt;
  }
  // A transposition that moves only axes of size 1 is a reshape.
  if (node.as<Reshape>() != nullptr)
    return View::whole(node.type.shape).asPermutationOf(graph.shapeOf(node.operands[0]));
  return std::nullopt;
}

/// The node's result before `permutation`, from operands that are all transposed back.
class Untransposed {
 public:
  Untransposed(Builder& graph, const Node& node, const Shape& permutation)
      : graph_(graph), node_(node), permutation_(permutation), inverse_(inverted(permutation)) {}

  std::optional<Value> operator()(const Elementwise& elementwise) const { return onAllOperands(elementwise); }

  std::optional<Value> operator()(const Concat& concat) const {
    return onAllOperands(Concat{permutation_[concat.axis]});
  }

  std::optional<Value> operator()(const Pad& pad) const {
    return graph_.pad(back(node_.operands[0]), pad.before.select(inverse_), pad.after.select(inverse_),
                      node_.operands[1]);
  }

  std::optional<Value> operator()(const Gather& gather) const {
    if (graph_.typeOf(node_.operands[1]).rank() != 1) return decline(node_, "its indices are not a vector");
    return graph_.emit(Gather{permutation_[gather.axis]}, {back(node_.operands[0]), node_.operands[1]});
  }

  std::optional<Value> operator()(const Reduce& reduce) const {
    const bool searches = reduce.reduction == Reduction::kArgMax || reduce.reduction == Reduction::kArgMin;
    if (searches && reduce.axisCount > 1)
      return decline(node_, "the positions that it finds depend on the order of its axes");
    const auto first = permutation_.begin() + reduce.axis;
    return graph_.reduce(back(node_.operands[0]), reduce.reduction, {first, first + reduce.axisCount});
  }

  std::optional<Value> operator()(const auto& /*other*/) const { return std::nullopt; }

 private:
  Value back(Value value) const { return graph_.transpose(graph_.withRank(value, node_.type.rank()), inverse_); }

  std::optional<Value> onAllOperands(const Primitive& primitive) const {
    const auto cheapToTranspose = [&](Value operand) {
      const Node& source = graph_[operand];
      const bool broadcast =
          node_.as<Elementwise>() != nullptr && estimateOf(source.type.elements()) < estimateOf(node_.type.elements());
      return broadcast || source.constant() != nullptr || permutationOf(graph_, operand);
    };
    if (!std::ranges::all_of(node_.operands, cheapToTranspose))
      return decline(node_, "another of its operands would need a transposition of its own");
    std::vector<Value> operands;
    for (const Value operand : node_.operands) {
      const bool scalar = graph_.shapeOf(operand).empty();
      operands.push_back(scalar ? operand : back(operand));
    }
    return graph_.emit(primitive, operands);
  }

  Builder& graph_;
  const Node& node_;
  const Shape& permutation_;
  Shape inverse_;
};

std::optional<Value> sink(Rewriter& graph, Value root) {
  const Node& node = graph[root];
  // Building a view again merges it with a transposition that has just arrived above it.
  if (const auto* copy = node.as<Copy>()) return graph.view(node.operands[0], copy->view);
  if (const auto* reshape = node.as<Reshape>()) return graph.reshape(node.operands[0], reshape->shape);

  // The largest operand decides, and a pad's filler or a gather's indices never do.
  const auto candidates =
      std::span(node.operands)
          .first(node.as<Pad>() != nullptr || node.as<Gather>() != nullptr ? 1 : node.operands.size());
  const auto weight = [&](Value operand) {
    return std::pair(estimateOf(graph.typeOf(operand).elements()), permutationOf(graph, operand).has_value());
  };
  const std::optional<Shape> permutation = permutationOf(graph, std::ranges::max(candidates, {}, weight));
  if (!permutation || std::ssize(*permutation) != node.type.rank()) return std::nullopt;

  const std::optional<Value> result = std::visit(Untransposed(graph, node, *permutation), *node.primitive());
  if (!result) return std::nullopt;
  return graph.transpose(*result, *permutation);
}

}  // namespace

Graph sinkTransposes(Graph graph) { return Rewriter::sweep(std::move(graph), sink); }

}  // namespace poprt::compiler::passes
