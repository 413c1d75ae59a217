#include "poprt/compiler/cpu/fuse_quantized.hpp"

#include <algorithm>

#include "poprt/compiler/cpu/quantized_tail.hpp"
#include "poprt/compiler/passes/matching.hpp"
#include "poprt/compiler/passes/passes.hpp"

namespace poprt::compiler::cpu {
namespace {

using enum Opcode;

/// One node for each instruction, as the rules expect.
Graph splitExpressions(const Graph& source) {
  return passes::translateGraph(source, [&](Builder& graph, Value original, std::vector<Value> values) {
    const auto* elementwise = source[original].as<Elementwise>();
    if (elementwise == nullptr) return graph.emit(*source[original].primitive(), values);
    for (Instruction instruction : elementwise->expression) {
      std::vector<Value> operands;
      operands.reserve(instruction.arguments.size());
      for (int& argument : instruction.arguments)
        operands.push_back(values[std::exchange(argument, static_cast<int>(operands.size()))]);
      values.push_back(graph.emit(Elementwise{{instruction}}, operands));
    }
    return values.back();
  });
}

/// The operands of cast(clamp(round(x / scale) + zero)), where the bounds are those of a byte.
std::optional<std::array<Value, 3>> quantizationAt(const Builder& graph, Value root) {
  const DataType element = graph.typeOf(root).element;
  if (!isByte(element)) return std::nullopt;
  std::vector<Value> others;
  for (const Opcode opcode : {kCast, kMin, kMax, kAdd, kRound, kDivide}) {
    const auto arguments = passes::argumentsOf(graph, root, opcode);
    if (arguments.empty()) return std::nullopt;
    if (arguments.size() == 2) others.push_back(arguments[1]);
    root = arguments[0];
  }
  const int lowest = element == DataType::U8 ? 0 : -128;
  if (graph.typeOf(root).element != DataType::F32 || graph.scalarOf(others[0]) != lowest + 255 ||
      graph.scalarOf(others[1]) != lowest)
    return std::nullopt;
  return std::array{root, others[3], others[2]};
}

/// Dequantising keeps the order of values, so the largest can be found among the bytes.
std::optional<Value> poolBytes(Builder& graph, const Node& node, const Pool& pool) {
  const Dequantization input(graph, node.operands[0]);
  if (pool.reduction != Reduction::kMax || !isByte(graph.typeOf(input.values).element)) return std::nullopt;
  const Window& window = pool.window;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || !isProvenLess(window.padBefore.at(axis), window.size[axis]) ||
        isProvenAtMost(window.size[axis], window.padAfter.at(axis)))
      return passes::decline(node, "a window may lie wholly in the padding");
  }
  Value result = graph.cast(graph.emit(pool, {input.values}), DataType::F32);
  if (input.zero != 0) result = graph.apply(kSubtract, result, input.zero);
  return input.scale != 1 ? graph.apply(kMultiply, result, input.scale) : result;
}

/// Takes pools out of float32, and drops the round trips that this leaves.
std::optional<Value> stayInBytes(passes::Rewriter& graph, Value root) {
  const Node& node = graph[root];
  if (const auto* pool = node.as<Pool>()) return poolBytes(graph, node, *pool);
  if (passes::opcodeOf(node) != kCast) return std::nullopt;
  const auto parts = quantizationAt(graph, root);
  const Dequantization input(graph, parts ? (*parts)[0] : node.operands[0]);
  const bool undoesIt = parts
                            ? graph.scalarOf((*parts)[1]) == input.scale && graph.scalarOf((*parts)[2]) == input.zero &&
                                  std::abs(input.zero) <= 255 && std::nearbyint(input.zero) == input.zero
                            : input.scale == 1 && input.zero == 0;
  return undoesIt && graph.typeOf(input.values) == node.type ? std::optional(input.values) : std::nullopt;
}

/// For what no product has taken in, such as the inputs of a dynamically quantised model.
std::optional<Value> quantizeInOnePass(passes::Rewriter& graph, Value root) {
  const auto parts = quantizationAt(graph, root);
  if (!parts || graph.typeOf(root).element != DataType::U8) return std::nullopt;
  const Value levels = graph.apply(kToLevels, {parts->begin(), parts->end()});
  return graph.typeOf(levels) == graph.typeOf(root) ? std::optional(levels) : std::nullopt;
}

}  // namespace

Graph fuseQuantized(Graph graph) {
  if (std::ranges::none_of(graph.nodes, multipliesBytes)) return graph;
  graph = splitExpressions(graph);
  for (const auto rule : {stayInBytes, extendQuantizedProduct, quantizeInOnePass})
    graph = passes::Rewriter::sweep(std::move(graph), rule);
  return passes::fuseElementwise(std::move(graph));
}

}  // namespace poprt::compiler::cpu
