#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::inline ir {

/// Adds nodes to a graph, in their simplest form: a primitive on constants is folded to a constant, a view of a view
/// is one view, and what changes nothing adds no node. The importer and the passes both get that for free.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  /// The name that new nodes get.
  void setName(std::string name) { name_ = std::move(name); }
  const std::string& name() const { return name_; }
  void setKeepsFloat32(bool keeps) { keepsFloat32_ = keeps; }
  bool keepsFloat32() const { return keepsFloat32_; }

  void setPlacement(const std::optional<Placement>& placement) { placement_ = placement; }
  const std::optional<Placement>& placement() const { return placement_; }
  /// Makes new nodes take the place of this one, in name, precision and IPU.
  void standIn(const Node& node) {
    setName(node.name);
    setKeepsFloat32(node.keepsFloat32);
    setPlacement(node.placement);
  }

  /// Calls `build` for nodes that run only if a condition is `wanted`. One that fails to fold then fails only if it
  /// runs.
  template <typename Build>
  auto underCondition(Value condition, bool wanted, const Build& build) {
    const std::optional<Value> outer = std::exchange(condition_, scalarOf(condition) ? condition_ : condition);
    const std::optional<Size> outerRuns = std::exchange(runs_, runsUnder(condition, wanted));
    auto result = build();
    condition_ = outer;
    runs_ = outerRuns;
    return result;
  }
  bool isUnderCondition() const { return condition_.has_value(); }

  /// Records which ONNX tensor a value is, on the node that computes its elements.
  void label(Value value, const std::string& tensor);

  const Node& operator[](Value value) const { return graph_[value]; }
  const TensorType& typeOf(Value value) const { return graph_[value].type; }
  const Sizes& shapeOf(Value value) const { return graph_[value].type.shape; }

  /// The number, if the value is a constant with one element.
  std::optional<double> scalarOf(Value value) const;

  std::set<std::string> inputsBehind(Value value) const;

  /// Makes a value with no inputs behind it a constant, and with it the weights that it follows from.
  const Constant& freeze(Value value);

  Value constant(Constant constant);
  Value filled(const TensorType& type, double number);
  Value scalarLike(Value like, double number) { return filled({typeOf(like).element}, number); }
  Value indices(const Shape& shape, const std::vector<int64_t>& values);

  /// A tensor of these sizes, which is a constant if they are all fixed.
  Value sizes(const TensorType& type, const Sizes& values);
  Value size(const Size& value) { return sizes({DataType::S64}, {value}); }

  /// Fails each request in which a fact is false, or compiling if it always is. `what` completes "the node ...".
  void requireAtMost(const Size& a, const Size& b, std::string_view what);
  void requireEqual(const Size& a, const Size& b, std::string_view what);

  /// int64 0, stride, 2 * stride, ... along one axis of a tensor of this rank.
  Value ramp(int64_t rank, int64_t axis, const Size& count, const Size& stride = 1);

  Value emit(const Primitive& primitive, std::vector<Value> operands);

  /// One elementwise operation, with broadcasting.
  Value apply(Opcode opcode, std::vector<Value> operands);
  Value apply(Opcode opcode, Value left, double right) { return apply(opcode, {left, scalarLike(left, right)}); }
  Value cast(Value value, DataType element);
  Value clamp(Value value, double low, double high) {
    return apply(Opcode::kMin, apply(Opcode::kMax, value, low), high);
  }

  /// As the primitive.
  Value choose(Value condition, Value ifTrue, Value ifFalse);

  /// As float32 if it is float16, for a formula whose intermediate values could overflow.
  Value widened(Value value) { return cast(value, computeType(typeOf(value).element)); }

  Value reshape(Value value, const Sizes& shape);
  Value view(Value value, View view);
  Value transpose(Value value, const Shape& permutation);
  Value broadcast(Value value, const Sizes& shape);
  Value slice(Value value, int64_t axis, const Size& start, const Size& count, int64_t step = 1);
  Value reverse(Value value, int64_t axis);
  Value moveAxis(Value value, int64_t from, int64_t to);
  Value concat(const std::vector<Value>& values, int64_t axis);

  /// Throws or requires that a size can be broadcast to `wanted`.
  void requireBroadcast(const Size& size, const Size& wanted);

  /// Adds leading axes of size 1.
  Value withRank(Value value, int64_t rank);

  Value pad(Value value, const Sizes& before, const Sizes& after, Value filler);

  /// Keeps the reduced axes, with size 1.
  Value reduce(Value value, Reduction reduction, Shape axes);

 private:
  /// The value, and all that it follows from.
  std::set<Value> sourcesOf(Value value) const;
  std::optional<Size> runsUnder(Value condition, bool wanted) const;
  Constant fold(const std::string& name, const Primitive& primitive, const std::vector<Value>& operands) const;

  Graph& graph_;
  std::string name_;
  bool keepsFloat32_ = false;
  std::optional<Placement> placement_;
  std::optional<Value> condition_;
  std::optional<Size> runs_ = 1;  // 1 where new nodes run, and 0 where not. Nothing if sizes alone do not tell.

  // Folded views of constants, so that a weight which several nodes transpose alike stays one.
  std::map<std::tuple<Value, Shape, Shape, int64_t>, Value> foldedViews_;
};

}  // namespace poprt::compiler::inline ir
