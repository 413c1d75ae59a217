#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"
#include "poprt/logging.hpp"

namespace poprt::compiler::passes {
namespace {

/// Whether the result can be far larger than any element of the operand.
bool accumulates(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  return node.as<CumulativeSum>() != nullptr ||
         (reduce != nullptr && (reduce->reduction == Reduction::kSum || reduce->reduction == Reduction::kProduct));
}

/// Which values stay float32 because they are statistics: sums, quantisation scales, the terms (such as squares) that
/// are computed only to be summed or averaged, and whatever is computed from statistics alone.
std::vector<bool> findStatistics(const Graph& graph) {
  std::vector<int> otherUses = countUses(graph);
  for (const Node& node : graph.nodes) {
    if (accumulates(node) || node.as<Reduce>() != nullptr) --otherUses[indexOf(node.operands[0])];
  }
  const std::vector<bool> known = findKnownOnLoading(graph);
  std::vector<bool> statistics;
  for (const Node& node : graph.nodes) {
    const auto isStatistic = [&](Value operand) { return statistics[indexOf(operand)]; };
    const auto isData = [&](Value operand) { return !isStatistic(operand) && !known[indexOf(operand)]; };
    const bool elementwise = node.as<Elementwise>() != nullptr;
    const bool propagates =
        node.primitive() != nullptr && (elementwise || node.as<Reduce>() != nullptr || movesOnly(*node.primitive()));
    const bool isScale = node.keepsFloat32 && node.type.count() == 1;
    statistics.push_back(accumulates(node) || isScale || (elementwise && otherUses[statistics.size()] == 0) ||
                         (propagates && std::ranges::none_of(node.operands, isData)));
  }
  return statistics;
}

class Converter {
 public:
  explicit Converter(const Graph& source) : source_(source), statistics_(findStatistics(source)) {}

  Value operator()(Builder& graph, Value original, std::vector<Value> operands) {
    const Node& node = source_[original];
    const bool toHalf = !node.keepsFloat32 && !dependsOnStoredTypes(node) && !statistics_[indexOf(original)];
    // An expression computes in float32 whatever it loads, so it needs only casts at its edges, and those are fused.
    const bool elementwise = node.as<Elementwise>() != nullptr;
    const bool storesHalf = toHalf && node.type.element == DataType::F32;
    if (!toHalf && node.type.element == DataType::F32) {
      decline(node, "{}",
              node.keepsFloat32            ? "it is marked to stay float32"
              : dependsOnStoredTypes(node) ? "it depends on how its operands are stored"
                                           : "it is a statistic, which could overflow float16");
    }
    for (std::size_t index = 0; index < operands.size(); ++index) {
      Value& operand = operands[index];
      if (source_[node.operands[index]].type.element != DataType::F32) continue;
      if (storesHalf) operand = withinRange(graph, operand);
      operand = storesHalf && !elementwise ? asHalf(graph, operand) : graph.cast(operand, DataType::F32);
    }
    const Value result = graph.emit(*node.primitive(), operands);
    return storesHalf ? graph.cast(result, DataType::F16) : result;
  }

 private:
  Value asHalf(Builder& graph, Value value) {
    const auto [entry, isNew] = halves_.try_emplace(value);
    if (isNew) entry->second = graph.cast(value, DataType::F16);
    return entry->second;
  }

  /// Clamps a constant's finite elements, which would otherwise turn into infinities and soon into NaN.
  Value withinRange(Builder& graph, Value value) {
    if (graph[value].constant() == nullptr) return value;
    const auto [entry, isNew] = clamped_.try_emplace(value, value);
    if (!isNew) return entry->second;

    constexpr float kLargestFloat = std::numeric_limits<float>::max();
    const Bytes bytes = graph[value].constant()->evaluate();
    const auto beyond = std::ranges::count_if(
        bytes.as<float>(), [](float x) { return std::abs(x) > kLargestHalf && std::abs(x) <= kLargestFloat; });
    if (beyond == 0) return value;
    logging::warn("constant '{}' has {} value(s) beyond float16's range, which are clamped to +-{}", graph[value].name,
                  beyond, kLargestHalf);
    const Value finite = graph.apply(Opcode::kLessOrEqual, graph.apply(Opcode::kAbs, {value}), kLargestFloat);
    const Value limited = graph.apply(Opcode::kMax, graph.apply(Opcode::kMin, value, kLargestHalf), -kLargestHalf);
    return entry->second = graph.apply(Opcode::kSelect, {finite, limited, value});
  }

  const Graph& source_;
  std::vector<bool> statistics_;
  std::map<Value, Value> halves_;
  std::map<Value, Value> clamped_;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): all passes have one signature.
Graph convertToHalf(Graph graph) { return translateGraph(graph, Converter(graph)); }

}  // namespace poprt::compiler::passes
