#pragma once

#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "poprt/compiler/ir/builder.hpp"
#include "poprt/compiler/onnx/operators/assumptions.hpp"
#include "poprt/compiler/onnx/operators/sequence.hpp"
#include "poprt/compiler/onnx/operators/text_pool.hpp"
#include "poprt/compiler/onnx/operators/unrolling.hpp"

namespace poprt::compiler::onnx {

/// A graph in an attribute. Each call lowers it anew, and it sees the tensors around its node.
struct Subgraph {
  std::function<std::vector<Value>(const std::vector<Value>& inputs)> call;
  std::vector<int64_t> inputRanks;  // As they are declared, or 0 where they are not.
};

/// An attribute that holds a type. No lowering needs to know which.
struct TypeAttribute {};

/// The bytes that DequantizeLinear made a value from. The scale and the zero point are float32, and broadcast to them.
struct Dequantized {
  Value bytes;
  Value scale;
  Value zero;
};

/// A map, a sequence of maps with the same keys, or an optional sequence. It cannot be passed into or out of a body.
struct Bundle {
  Value contents;                  // The values of the maps, as [K] or [N, K], or the sequence.
  std::optional<Value> keys;       // [K]
  std::optional<Value> isPresent;  // bool []
};

/// What lowerings know about values beyond the graph, and tell each other.
struct Provenance {
  Assumptions& assumptions;
  Unrolling unrolling;
  std::map<Value, Dequantized> dequantized;
  std::map<Value, Sequence> sequences;  // An empty constant of its own stands for each.
  std::map<Value, Bundle> bundles;      // And for each of these.
  TextPool text;

  /// A loop's body is first lowered for the sizes that it starts with, which a branch for later trips need not suit. So
  /// within a loop such a part may be left out, and its failure counts only if the body's last lowering has one too.
  bool isInLoop = false;
  std::exception_ptr failureInLoop;

  /// Throws it, unless that holds.
  void setAside(const std::exception_ptr& failure) {
    if (!isInLoop) std::rethrow_exception(failure);
    if (!failureInLoop) failureInLoop = failure;
  }
};

/// An ONNX node as a lowering sees it. It has passed its schema's check of input counts and attribute kinds.
class OnnxNode {
 public:
  using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>, std::vector<std::string>,
                                 Constant, StringArray, Subgraph, TypeAttribute>;

  OnnxNode(Builder& graph, Provenance& provenance, int opset, std::vector<std::optional<Value>> inputs, int outputCount,
           std::map<std::string, Attribute, std::less<>> attributes)
      : graph(graph),
        provenance(provenance),
        opset(opset),
        outputCount(outputCount),
        inputs_(std::move(inputs)),
        unread_(std::move(attributes)) {}

  Builder& graph;
  Provenance& provenance;
  const int opset;
  const int outputCount;

  std::size_t inputCount() const { return inputs_.size(); }
  std::optional<Value> optionalInput(std::size_t index) const;
  Value input(std::size_t index = 0) const;
  std::vector<Value> inputs() const;
  const TensorType& inputType(std::size_t index = 0) const { return graph.typeOf(input(index)); }

  /// For a fused operator, before it hands the node on to the lowering of one of its parts.
  void replaceInputs(std::vector<std::optional<Value>> inputs) { inputs_ = std::move(inputs); }

  void supplyAttribute(const std::string& name, Attribute value) { unread_.insert_or_assign(name, std::move(value)); }

  /// An input that must be known when compiling. If it is not, the error says which of the model's inputs to bind.
  const Constant& constantInput(std::size_t index) const;
  const Constant& known(Value value, std::string_view what) const;
  std::optional<Shape> optionalIntegers(std::size_t index) const;
  Shape integers(std::size_t index) const;

  /// Whether the value is not known, and the target does not need it to be.
  bool isLeftToRunTime(Value value) const { return graph.allowsControl() && !graph.isKnown(value); }

  /// Integers that decide a shape. Those that are left to run time are read then, and must not be negative.
  Sizes sizes(std::size_t index) const { return sizesIn(input(index), formatted("input {}", index)); }
  Sizes sizesIn(Value integers, std::string_view what) const;

  /// Null unless the value stands for a sequence or an optional.
  const Sequence* sequenceOf(Value value) const;
  Value standFor(Sequence sequence) const;

  /// The same for bundles.
  const Bundle* bundleOf(Value value) const;
  Value standFor(const Bundle& bundle) const;

  /// Builder::choose, which needs a known condition unless both are tensors of one type.
  Value choose(Value condition, Value ifTrue, Value ifFalse) const;

  /// Each attribute can be read once. One that no lowering reads is refused.
  std::optional<Attribute> anyAttribute(std::string_view name);
  template <typename T>
  std::optional<T> attribute(std::string_view name) {
    std::optional<Attribute> found = anyAttribute(name);
    if (!found) return std::nullopt;
    if (!std::holds_alternative<T>(*found)) fail("attribute '{}' is of the wrong kind", name);
    return std::get<T>(std::move(*found));
  }
  template <typename T>
  T required(std::string_view name) {
    std::optional<T> value = attribute<T>(name);
    if (!value) fail("attribute '{}' is missing", name);
    return std::move(*value);
  }
  int64_t integer(std::string_view name, int64_t fallback) { return attribute<int64_t>(name).value_or(fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float number(std::string_view name, float fallback) { return attribute<float>(name).value_or(fallback); }
  std::string text(std::string_view name, const char* fallback) {
    return attribute<std::string>(name).value_or(fallback);
  }

  /// An axis of the first input, from the attribute of that name.
  int64_t axis(int64_t fallback);

  /// For a list that was an attribute in early opsets and became an input.
  std::optional<Shape> attributeOrInput(std::string_view name, std::size_t index);
  Sizes attributeOrSizes(std::string_view name, std::size_t index);  // Empty if it has neither.

  void refuseUnreadAttributes() const;

  /// For an operator without a schema: refuses any input but these.
  void refuseInputsBut(std::initializer_list<std::size_t> supported) const;

 private:
  std::vector<std::optional<Value>> inputs_;
  std::map<std::string, Attribute, std::less<>> unread_;
  std::map<std::string, Attribute, std::less<>> read_;  // A lowering may read an attribute any number of times.
};

/// Counts a negative axis from the end, and refuses one that does not exist.
int64_t normalizeAxis(int64_t axis, int64_t rank);

/// The same for several, which must differ.
Shape normalizeAxes(Shape axes, int64_t rank);

/// From a value of TensorProto::DataType.
DataType elementTypeOf(int64_t onnxType);
DataType elementOrStringTypeOf(int64_t onnxType);

}  // namespace poprt::compiler::onnx
