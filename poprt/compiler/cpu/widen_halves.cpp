#include "poprt/compiler/cpu/widen_halves.hpp"

#include <algorithm>

#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::cpu {
namespace {

/// One node for each instruction; fuseElementwise joins them again.
Value emitWidened(Builder& graph, const Expression& expression, std::vector<Value> values) {
  for (const Instruction& instruction : expression) {
    std::vector<Value> arguments;
    arguments.reserve(instruction.arguments.size());
    for (const int argument : instruction.arguments) arguments.push_back(values[argument]);
    Value result = instruction.opcode == Opcode::kCast ? graph.cast(arguments[0], computeType(instruction.castTo))
                                                       : graph.apply(instruction.opcode, arguments);
    const bool makesHalf = instruction.opcode == Opcode::kCast && instruction.castTo == DataType::F16;
    if (makesHalf && &instruction != &expression.back()) result = graph.apply(Opcode::kRoundToHalf, {result});
    values.push_back(result);
  }
  return values.back();
}

Value widen(Builder& graph, const Graph& source, const Node& node, std::vector<Value> operands) {
  if (dependsOnStoredTypes(node)) {
    for (std::size_t index = 0; index < operands.size(); ++index)
      operands[index] = graph.cast(operands[index], source[node.operands[index]].type.element);
    return graph.emit(*node.primitive(), operands);
  }
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const bool staysHalf = index == 0 ? node.as<Gather>() != nullptr : index == 1 && isPacked(*node.primitive());
    if (!staysHalf) operands[index] = graph.widened(operands[index]);
  }
  Primitive primitive = *node.primitive();
  const bool rounds = node.type.element == DataType::F16 && !movesOnly(primitive) && !node.isPinned;
  if (Epilogue* epilogue = epilogueOf(primitive)) {
    epilogue->roundToHalf = rounds;
    if (graph.typeOf(operands[1]).element == kFloat8) {
      operands[0] =
          graph.apply(Opcode::kMultiply, graph.cast(operands[0], DataType::F32), std::exchange(epilogue->scale, 1.0F));
      if (!isPacked(primitive)) operands[1] = graph.cast(operands[1], DataType::F32);
    }
    return graph.emit(primitive, operands);
  }
  const auto* elementwise = node.as<Elementwise>();
  const Value result =
      elementwise != nullptr ? emitWidened(graph, elementwise->expression, operands) : graph.emit(primitive, operands);
  return rounds ? graph.apply(Opcode::kRoundToHalf, {result}) : result;
}

}  // namespace

Graph widenHalves(const Graph& source) {
  if (std::ranges::none_of(source.nodes, [](const Node& node) { return node.type.element == DataType::F16; }))
    return source;
  return passes::fuseElementwise(
      passes::translateGraph(source, [&](Builder& graph, Value original, std::vector<Value> operands) {
        return widen(graph, source, source[original], std::move(operands));
      }));
}

}  // namespace poprt::compiler::cpu
