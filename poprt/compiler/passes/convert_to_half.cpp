#include <map>

#include "poprt/compiler/passes/half_range.hpp"
#include "poprt/compiler/passes/passes.hpp"
#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::passes {
namespace {

class Converter {
 public:
  explicit Converter(const Graph& source) : source_(source), reasons_(findReasonsForFloat32(source)) {}

  Value operator()(Builder& graph, Value original, std::vector<Value> operands) {
    const Node& node = source_[original];
    if (node.as<Leave>() != nullptr) halves_.clear();  // What a body has computed is gone after it.
    const bool isFloat32 = node.type.element == DataType::F32;
    if (isFloat32 && staysFloat32(original)) decline(node, "{}", reasons_[indexOf(original)]);
    const bool storesHalf = isFloat32 && !staysFloat32(original);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      const Value source = node.operands[index];
      if (source_[source].type.element != DataType::F32) continue;
      // An expression computes in float32 whatever it loads, so it needs only casts at its edges, and those are fused.
      const bool readsFloat32 =
          !storesHalf || node.as<Elementwise>() != nullptr || (isAttentionMask(node, index) && staysFloat32(source));
      operands[index] = readsFloat32 ? graph.cast(operands[index], DataType::F32) : asHalf(graph, operands[index]);
    }
    const Value result = graph.emit(*node.primitive(), operands);
    return storesHalf ? graph.cast(result, DataType::F16) : result;
  }

 private:
  bool staysFloat32(Value value) const { return !reasons_[indexOf(value)].empty(); }

  Value asHalf(Builder& graph, Value value) {
    const auto [entry, isNew] = halves_.try_emplace(value);
    if (isNew) entry->second = graph.cast(value, DataType::F16);
    return entry->second;
  }

  const Graph& source_;
  std::vector<std::string_view> reasons_;
  std::map<Value, Value> halves_;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): all passes have one signature.
Graph convertToHalf(Graph graph) { return translateGraph(graph, Converter(graph)); }

}  // namespace poprt::compiler::passes
