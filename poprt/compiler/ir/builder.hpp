#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"
#include "runtime/base/restorer.hpp"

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

  /// Gives those three back as they are now, however its scope ends.
  struct SavedSettings {
    explicit SavedSettings(Builder& graph)
        : name(graph.name_), keepsFloat32(graph.keepsFloat32_), placement(graph.placement_) {}

    Restorer<std::string> name;
    Restorer<bool> keepsFloat32;
    Restorer<std::optional<Placement>> placement;
  };

  /// Calls `build` for nodes that run only under a condition of `choose`. One that fails to fold then fails only if it
  /// runs.
  template <typename Build>
  auto underCondition(Value condition, const Build& build) {
    const Restorer outer(region_.condition);
    if (!scalarOf(condition)) region_.condition = condition;
    return build();
  }
  bool isUnderCondition() const { return region_.condition.has_value(); }

  /// Records which ONNX tensor a value is, on the node that computes its elements.
  void label(Value value, const std::string& tensor);

  const Node& operator[](Value value) const { return graph_[value]; }
  const TensorType& typeOf(Value value) const { return graph_[value].type; }
  const Sizes& shapeOf(Value value) const { return graph_[value].type.shape; }

  /// The number, if the value is a constant with one element.
  std::optional<double> scalarOf(Value value) const;

  std::set<std::string> inputsBehind(Value value) const;

  /// Whether it is the same in every request.
  bool isKnown(Value value) const;

  /// Makes a known value a constant, and with it the weights that it follows from.
  const Constant& freeze(Value value);

  Value constant(Constant constant);
  Value filled(const TensorType& type, double number);
  Value scalarLike(Value like, double number) { return filled({typeOf(like).element}, number); }
  Value indices(const Shape& shape, const std::vector<int64_t>& values);

  /// A tensor of these sizes, which is a constant if they are all fixed.
  Value sizes(const TensorType& type, const Sizes& values);
  Value size(const Size& value) { return sizes({DataType::S64}, {value}); }
  Value sizeLike(Value like, const Size& value) { return cast(size(value), typeOf(like).element); }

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

  /// One element of a small tensor, as a scalar. It is a constant if it came from one, whatever the others are.
  Value element(Value value, int64_t position);
  Value concat(const std::vector<Value>& values, int64_t axis);

  /// Throws or requires that a size can be broadcast to `wanted`.
  void requireBroadcast(const Size& size, const Size& wanted);

  /// Adds leading axes of size 1.
  Value withRank(Value value, int64_t rank);

  Value pad(Value value, const Sizes& before, const Sizes& after, Value filler);

  /// Keeps the reduced axes, with size 1.
  Value reduce(Value value, Reduction reduction, Shape axes);

  // Control steps. runtime/program/control.hpp explains them. A graph has either these or `choose`.

  /// The inputs' symbols must all be below the first.
  void allowControl(int64_t firstSymbol) { nextSymbol_ = firstSymbol; }
  bool allowsControl() const { return nextSymbol_.has_value(); }

  /// For a control step's sizes.
  Size newSymbol();
  Value carry(Value value, const Sizes& shape);

  /// The elements of a small tensor of integers, as far as they are known without reading it.
  std::vector<std::optional<Size>> knownSizesIn(Value integers) const;

  /// The same, with a symbol for each of the others. A request fails if one of those is negative.
  Sizes readSizes(Value integers);
  Size readSize(Value integer) { return readSizes(integer).at(0); }

  /// Calls `build` for the nodes of a body. It returns the pairs for the Leave.
  void inBody(Value condition, const std::function<std::vector<Value>()>& build);

  struct Mark {
    std::size_t nodes = 0;
    std::size_t requirements = 0;
    int64_t symbols = 0;
  };
  Mark mark() const { return {graph_.nodes.size(), graph_.requirements.size(), nextSymbol_.value_or(0)}; }

  /// Makes what has been added since dead code, apart from the constants.
  void abandonSince(const Mark& mark);

 private:
  /// A value, and a position in it.
  using Element = std::pair<Value, int64_t>;

  /// What holds within the innermost body or condition.
  struct Region {
    std::optional<Value> condition;
    Size runs = 1;  // 1 where new nodes run, and 0 where not.
    std::map<Element, Size> readSizes;
  };

  /// Follows an element back through what only moves it.
  Element originOf(Element element) const;

  /// The value, and all that it follows from.
  std::set<Value> sourcesOf(Value value) const;
  Constant fold(const std::string& name, const Primitive& primitive, const std::vector<Value>& operands) const;

  Graph& graph_;
  std::string name_;
  bool keepsFloat32_ = false;
  std::optional<Placement> placement_;
  Region region_;
  std::optional<int64_t> nextSymbol_;
  std::map<std::string, int> symbolsOfName_;

  // Folded views of constants, so that a weight which several nodes transpose alike stays one.
  std::map<std::tuple<Value, Shape, Shape, int64_t>, Value> foldedViews_;
};

}  // namespace poprt::compiler::inline ir
