// Operators that draw random numbers.
#include <bit>

#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// float32, and another each time that the node runs.
Value draw(Builder& graph, std::optional<int64_t> seed, const Sizes& shape, bool normal) {
  if (!graph.allowsControl()) fail("it draws random numbers, which only a plain model for the cpu target can");
  graph.setKeepsFloat32(true);
  const Value key = graph.emit(NewKey(), {seed ? graph.indices({}, {*seed}) : graph.indices({0}, {})});
  return graph.emit(Noise{shape, normal}, {key});
}

std::optional<int64_t> readSeed(OnnxNode& node) {
  const std::optional<float> seed = node.attribute<float>("seed");
  return seed ? std::optional(std::bit_cast<int32_t>(*seed)) : std::nullopt;
}

/// The operators that end in "Like" take their type from an input.
TensorType typeToDraw(OnnxNode& node) {
  TensorType type = node.inputCount() > 0 ? node.inputType() : TensorType{DataType::F32, node.required<Shape>("shape")};
  type.element = elementTypeOf(node.integer("dtype", static_cast<int>(type.element)));
  if (!isFloat(type.element) && type.element != DataType::BF16) fail("it draws floats, not {}", toString(type));
  return type;
}

Value stretch(Builder& graph, Value noise, double scale, double offset, DataType element) {
  if (element == DataType::F64) noise = graph.cast(noise, element);
  return graph.cast(graph.apply(kAdd, graph.apply(kMultiply, noise, scale), offset), element);
}

Results randomNormal(OnnxNode& node) {
  const TensorType type = typeToDraw(node);
  return stretch(node.graph, draw(node.graph, readSeed(node), type.shape, true), node.number("scale", 1),
                 node.number("mean", 0), type.element);
}

Results randomUniform(OnnxNode& node) {
  const TensorType type = typeToDraw(node);
  const double low = node.number("low", 0);
  return stretch(node.graph, draw(node.graph, readSeed(node), type.shape, false), node.number("high", 1) - low, low,
                 type.element);
}

Results bernoulli(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value noise = draw(graph, readSeed(node), node.inputType().shape, false);
  return graph.cast(graph.apply(kLess, {noise, graph.cast(node.input(), DataType::F32)}),
                    elementTypeOf(node.integer("dtype", static_cast<int>(node.inputType().element))));
}

/// Each sample's class is found by halving, in the running sums of the classes' weights.
Results multinomial(OnnxNode& node) {
  Builder& graph = node.graph;
  const TensorType& type = node.inputType();
  const DataType element = elementTypeOf(node.integer("dtype", static_cast<int>(DataType::S32)));
  if (type.rank() != 2 || !isIndex(element)) fail("it takes [batch, classes], and gives int32 or int64");
  graph.requireAtMost(1, type.size(1), "has no class to draw");
  const Sizes shape = {type.size(0), node.integer("sample_size", 1)};
  const Value noise = graph.cast(draw(graph, readSeed(node), shape, false), DataType::F64);
  const Value sums = graph.emit(CumulativeSum{1}, {softmaxOf(graph, graph.cast(node.input(), DataType::F64))});
  const Value targets = graph.apply(kMultiply, {noise, graph.slice(sums, 1, type.size(1) - 1, 1)});
  const Value last = graph.size(type.size(1) - 1);
  const auto most = static_cast<uint64_t>(type.size(1).isFixed() ? type.dim(1) : INT32_MAX);
  Value below = graph.filled({DataType::S64, shape}, 0);  // The classes that are known to end at or before the target.
  for (auto step = static_cast<int64_t>(std::bit_floor(most)); step > 0; step /= 2) {
    const Value tried = graph.apply(kMin, {graph.apply(kAdd, below, step - 1), last});
    const Value isPassed = graph.apply(kLessOrEqual, {takeAlongAxis(graph, sums, tried, 1), targets});
    below = graph.apply(kSelect, {isPassed, graph.apply(kAdd, tried, 1), below});
  }
  return graph.cast(below, element);
}

Results dropout(OnnxNode& node) {
  Builder& graph = node.graph;
  const std::optional<int64_t> seed = node.attribute<int64_t>("seed");
  const Value fallback = graph.filled({DataType::F32}, node.number("ratio", 0.5F));
  const Value ratio = graph.cast(graph.reshape(node.optionalInput(1).value_or(fallback), {}), DataType::F32);
  const Value isOn = graph.filled({DataType::BOOL}, node.opset < 7 && !node.flag("is_test") ? 1 : 0);
  const Value trains = graph.reshape(node.optionalInput(2).value_or(isOn), {});
  const auto isZero = [&](Value value, std::string_view what) {
    return !node.isLeftToRunTime(value) && node.known(value, what).values<double>()[0] == 0;
  };
  const TensorType mask{node.opset < 10 ? node.inputType().element : DataType::BOOL, node.inputType().shape};
  if (isZero(trains, "training_mode") || isZero(ratio, "the ratio"))
    return node.outputCount == 1 ? std::vector{node.input()} : std::vector{node.input(), graph.filled(mask, 1)};

  const Value share = graph.apply(kSelect, {trains, ratio, graph.scalarLike(ratio, 0)});
  const Value isKept = graph.apply(kLessOrEqual, {share, draw(graph, seed, mask.shape, false)});
  const Value x = graph.widened(node.input());
  const Value rest = graph.cast(graph.apply(kSubtract, {graph.scalarLike(share, 1), share}), graph.typeOf(x).element);
  const Value result = graph.apply(kSelect, {isKept, graph.apply(kDivide, {x, rest}), graph.scalarLike(x, 0)});
  return std::vector{graph.cast(result, node.inputType().element), graph.cast(isKept, mask.element)};
}

}  // namespace

LoweringTable randomOperators() {
  constexpr OperatorTraits kNamesItsType{.handlesBfloat16 = true};
  return {
      {"Bernoulli", bernoulli, kNamesItsType},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", randomNormal},
      {"RandomNormalLike", randomNormal, kNamesItsType},
      {"RandomUniform", randomUniform},
      {"RandomUniformLike", randomUniform, kNamesItsType},
  };
}

}  // namespace poprt::compiler::onnx
