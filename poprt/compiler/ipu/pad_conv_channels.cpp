#include "poprt/compiler/ipu/pad_conv_channels.hpp"

#include "poprt/compiler/passes/rewriter.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::ipu {
namespace {

std::optional<Value> padChannels(passes::Rewriter& graph, Value root) {
  const Node& node = graph[root];
  if (node.as<Convolution>() == nullptr) return std::nullopt;
  if (node.as<Convolution>()->groups != 1) return passes::decline(node, "it has several groups");
  const TensorType& input = graph.typeOf(node.operands[0]);
  constexpr int64_t kWordBytes = 8;
  const int64_t extra = roundUp(input.dim(-1), kWordBytes / input.elementSize()) - input.dim(-1);
  if (extra == 0) return std::nullopt;

  std::vector<Value> operands = node.operands;
  // The channels are the input's last axis, and the one before it of the weights.
  for (const int64_t operand : {0, 1}) {
    Shape after(input.rank());
    after[input.rank() - 1 - operand] = extra;
    operands[operand] =
        graph.pad(operands[operand], Shape(input.rank()), after, graph.scalarLike(operands[operand], 0));
  }
  return graph.emit(*node.primitive(), operands);
}

}  // namespace

Graph padConvChannels(Graph graph) { return passes::Rewriter::sweep(std::move(graph), padChannels); }

}  // namespace poprt::compiler::ipu
