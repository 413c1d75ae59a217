#include "poprt/compiler/cpu/pack_weights.hpp"

#include <map>

#include "poprt/compiler/passes/rewriter.hpp"
#include "runtime/base/integers.hpp"

namespace poprt::compiler::cpu {
namespace {

/// [depth..., groups * columns] -> [groups, panels, depth, 16]
Value packFloats(Builder& graph, Value weights, int64_t groups) {
  const TensorType& type = graph.typeOf(weights);
  const int64_t depth = type.countBefore(type.rank() - 1);
  const int64_t columns = type.dim(-1) / groups;
  const int64_t panels = ceilDiv(columns, kPanelWidth);
  const Value padded = graph.pad(graph.reshape(weights, {depth, groups, columns}), {0, 0, 0},
                                 {0, 0, panels * kPanelWidth - columns}, graph.scalarLike(weights, 0));
  return graph.transpose(graph.reshape(padded, {depth, groups, panels, kPanelWidth}), {1, 2, 0, 3});
}

/// [depth, columns] -> [panels, quads, 16, 4]
Value packBytes(Builder& graph, Value weights) {
  const TensorType& type = graph.typeOf(weights);
  const int64_t quads = ceilDiv(type.dim(0), kQuad);
  const int64_t panels = ceilDiv(type.dim(1), kPanelWidth);
  const Value padded = graph.pad(weights, {0, 0}, {quads * kQuad - type.dim(0), panels * kPanelWidth - type.dim(1)},
                                 graph.scalarLike(weights, 0));
  return graph.transpose(graph.reshape(padded, {quads, kQuad, panels, kPanelWidth}), {2, 0, 3, 1});
}

std::optional<Value> packRecurrence(passes::Rewriter& graph, const Node& node, Recurrence recurrence) {
  std::vector<Value> operands = node.operands;
  for (Value& weights : std::span(operands).subspan(Recurrence::kWeights)) {
    if (!graph.isKnownOnLoading(weights)) return passes::decline(node, "its weights depend on the request");
    weights = packFloats(graph, weights, 1);
    weights = graph.reshape(weights, graph.shapeOf(weights).from(1));
  }
  recurrence.packed = true;
  return graph.emit(recurrence, operands);
}

}  // namespace

Graph packWeights(Graph source, PackedWeights& record) {
  // Weights that several nodes share are stored once. A matmul's have no axis for groups, and are filed under 0.
  std::map<std::pair<Value, int64_t>, Value> packed;

  return passes::Rewriter::sweep(std::move(source), [&](passes::Rewriter& graph, Value root) -> std::optional<Value> {
    const Node& node = graph[root];
    if (const auto* recurrence = node.as<Recurrence>()) return packRecurrence(graph, node, *recurrence);
    if (node.as<MatMul>() == nullptr && node.as<Convolution>() == nullptr && node.as<QuantizedProduct>() == nullptr)
      return std::nullopt;
    const Value weights = node.operands[1];
    if (!graph.isKnownOnLoading(weights)) return passes::decline(node, "its right operand depends on the request");
    const bool bytes = isByte(graph.typeOf(node.operands[0]).element) && node.type.element == DataType::S32;
    if (!bytes && computeType(node.type.element) != DataType::F32)
      return passes::decline(node, "no kernel reads packed weights of its type");
    Primitive primitive = *node.primitive();
    int64_t groups = 0;
    if (auto* matMul = std::get_if<MatMul>(&primitive); matMul != nullptr && graph.typeOf(weights).rank() == 2) {
      matMul->packedColumns = node.type.dim(-1);
    } else if (auto* convolution = std::get_if<Convolution>(&primitive);
               convolution != nullptr && !convolution->isDepthwise(graph.typeOf(node.operands[0]), node.type)) {
      groups = convolution->groups;
      convolution->packedColumns = node.type.dim(-1) / groups;
    } else if (auto* quantized = std::get_if<QuantizedProduct>(&primitive);
               quantized != nullptr && !quantized->depthwise) {
      quantized->packed = true;
    } else {
      return passes::decline(node, "depthwise and batched weights are read as they are");
    }

    const auto [entry, isNew] = packed.try_emplace({weights, groups});
    if (isNew) {
      entry->second = bytes ? packBytes(graph, weights) : packFloats(graph, weights, std::max<int64_t>(groups, 1));
      if (groups == 0 && !bytes) entry->second = graph.reshape(entry->second, graph.shapeOf(entry->second).from(1));
      if (const Constant* plain = graph[weights].constant()) record.add(*plain, *graph[entry->second].constant());
    }
    std::vector<Value> operands = node.operands;
    operands[1] = entry->second;
    return graph.emit(primitive, operands);
  });
}

}  // namespace poprt::compiler::cpu
