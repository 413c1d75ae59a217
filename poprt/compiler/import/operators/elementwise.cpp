#include <cmath>
#include <limits>
#include <numbers>

#include "poprt/compiler/import/operators/registry.hpp"

namespace poprt::compiler {
namespace {

using enum Opcode;

Lowering direct(Opcode opcode) {
  return [=](OnnxNode& node) { return node.graph.apply(opcode, node.inputs()); };
}

Lowering swapped(Opcode opcode) {
  return [=](OnnxNode& node) { return node.graph.apply(opcode, {node.input(1), node.input(0)}); };
}

Value combineAll(OnnxNode& node, Opcode opcode) {
  const std::vector<Value> inputs = node.inputs();
  Value result = node.input(0);
  for (const Value next : std::span(inputs).subspan(1)) result = node.graph.apply(opcode, {result, next});
  return result;
}

Lowering variadic(Opcode opcode) {
  return [=](OnnxNode& node) { return combineAll(node, opcode); };
}

/// The input of an operator whose formula has constants that only floating-point types can hold.
Value floatInput(const OnnxNode& node) {
  if (!isFloat(node.inputType().element)) fail("it takes floating-point numbers, not {}", toString(node.inputType()));
  return node.input();
}

Results identity(OnnxNode& node) { return node.input(); }

Results mean(OnnxNode& node) {
  floatInput(node);
  return node.graph.apply(kDivide, combineAll(node, kAdd), static_cast<double>(node.inputs().size()));
}

Results reciprocal(OnnxNode& node) {
  return node.graph.apply(kDivide, {node.graph.scalarLike(floatInput(node), 1), node.input()});
}

Results relu(OnnxNode& node) { return node.graph.apply(kMax, node.input(), 0); }

Value leak(Builder& graph, Value x, Value slope) {
  return graph.apply(kSelect, {graph.apply(kLess, x, 0), graph.apply(kMultiply, {x, slope}), x});
}

Results leakyRelu(OnnxNode& node) {
  return leak(node.graph, node.input(), node.graph.scalarLike(floatInput(node), node.number("alpha", 0.01F)));
}

Results pRelu(OnnxNode& node) {
  if (node.opset < 7 && node.inputType(1).count() != 1) fail("a slope for each channel needs opset 7 or later");
  return leak(node.graph, node.input(), node.input(1));
}

Results clip(OnnxNode& node) {
  Builder& graph = node.graph;
  Value result = node.input();
  const auto limit = [&](Opcode opcode, std::string_view name, std::size_t index) {
    std::optional<Value> bound = node.optionalInput(index);
    if (const auto number = node.attribute<float>(name)) bound = graph.scalarLike(floatInput(node), *number);
    if (bound) result = graph.apply(opcode, {result, graph.reshape(*bound, {})});
  };
  limit(kMax, "min", 1);
  limit(kMin, "max", 2);
  return result;
}

Results gelu(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value x = floatInput(node);
  const std::string approximation = node.text("approximate", "none");
  if (approximation == "none") return graph.apply(kGelu, {x});
  if (approximation != "tanh") fail("unknown approximation '{}'", approximation);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const Value cubic = graph.apply(kAdd, graph.apply(kMultiply, graph.apply(kMultiply, {x, x}), 0.044715), 1);
  const Value twiceU = graph.apply(kMultiply, graph.apply(kMultiply, {x, cubic}), std::sqrt(8 / std::numbers::pi));
  return graph.apply(kMultiply, {x, graph.apply(kSigmoid, {twiceU})});
}

// ONNX's own body, log(1 + exp(x)), overflows from x = 89 on.
Results softplus(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value decay = graph.apply(kExp, {graph.apply(kNegate, {graph.apply(kAbs, {node.input()})})});
  return graph.apply(kAdd, {graph.apply(kMax, node.input(), 0), graph.apply(kLog1p, {decay})});
}

// ONNX's own body turns a scalar into a vector.
Results celu(OnnxNode& node) {
  Builder& graph = node.graph;
  const float alpha = node.number("alpha", 1);
  const Value growth = graph.apply(kSubtract, graph.apply(kExp, {graph.apply(kDivide, floatInput(node), alpha)}), 1);
  return graph.apply(kSelect,
                     {graph.apply(kLess, node.input(), 0), graph.apply(kMultiply, growth, alpha), node.input()});
}

Results isInf(OnnxNode& node) {
  Builder& graph = node.graph;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Nothing equals NaN, which so switches a test off.
  const Value above = graph.apply(kEqual, floatInput(node), node.flag("detect_positive", true) ? kInfinity : NAN);
  const Value below = graph.apply(kEqual, floatInput(node), node.flag("detect_negative", true) ? -kInfinity : NAN);
  return graph.apply(kOr, {above, below});
}

Results mod(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value divisor = node.input(1);
  const Value remainder = graph.apply(kRemainder, node.inputs());
  if (node.flag("fmod")) return remainder;
  // The result takes the divisor's sign.
  const Value signsDiffer = graph.apply(kXor, {graph.apply(kLess, remainder, 0), graph.apply(kLess, divisor, 0)});
  const Value wraps = graph.apply(kAnd, {signsDiffer, graph.apply(kNot, {graph.apply(kEqual, remainder, 0)})});
  return graph.apply(kSelect, {wraps, graph.apply(kAdd, {remainder, divisor}), remainder});
}

Results power(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value base = node.input(0);
  const Value exponent = node.input(1);
  const DataType element = node.inputType().element;
  if (const std::optional<double> small = graph.scalarOf(exponent); small == 2.0 || small == 3.0) {
    const Value square = graph.apply(kMultiply, {base, base});
    return graph.withRank(small == 2.0 ? square : graph.apply(kMultiply, {square, base}), node.inputType(1).rank());
  }
  const DataType working = isFloat(element) || !isFloat(node.inputType(1).element) ? element : DataType::F64;
  return graph.cast(graph.apply(kPower, {graph.cast(base, working), graph.cast(exponent, working)}), element);
}

Value castTo(OnnxNode& node, DataType element) {
  // These two apply to 8-bit floats alone, and those are refused.
  node.flag("saturate");
  node.text("round_mode", "up");
  return node.graph.cast(node.input(), element);
}

Results cast(OnnxNode& node) { return castTo(node, elementTypeOf(node.required<int64_t>("to"))); }

Results castLike(OnnxNode& node) { return castTo(node, node.inputType(1).element); }

Results dropout(OnnxNode& node) {
  const bool training = node.opset < 7
                            ? !node.flag("is_test")
                            : node.optionalInput(2) && node.constantInput(2).values<bool>() != std::vector{false};
  if (training) fail("training mode is not supported");
  // Outside training nothing is dropped, whatever these are.
  node.number("ratio", 0);
  node.integer("seed", 0);
  if (node.outputCount == 1) return node.input();
  const TensorType mask{node.opset < 10 ? node.inputType().element : DataType::BOOL, node.inputType().shape};
  return std::vector{node.input(), node.graph.filled(mask, 1)};
}

}  // namespace

LoweringTable elementwiseOperators() {
  return {
      {"Abs", direct(kAbs)},
      {"Add", direct(kAdd)},
      {"And", direct(kAnd)},
      {"Cast", cast},
      {"CastLike", castLike},
      {"Ceil", direct(kCeil)},
      {"Celu", celu},
      {"Clip", clip},
      {"Cos", direct(kCos)},
      {"Div", direct(kDivide)},
      {"Dropout", dropout},
      {"Equal", direct(kEqual)},
      {"Erf", direct(kErf)},
      {"Exp", direct(kExp)},
      {"Floor", direct(kFloor)},
      {"Gelu", gelu},
      {"Greater", swapped(kLess)},
      {"GreaterOrEqual", swapped(kLessOrEqual)},
      {"Identity", identity},
      {"IsInf", isInf},
      {"IsNaN", direct(kIsNan)},
      {"LeakyRelu", leakyRelu},
      {"Less", direct(kLess)},
      {"LessOrEqual", direct(kLessOrEqual)},
      {"Log", direct(kLog)},
      {"Max", variadic(kMax)},
      {"Mean", mean},
      {"Min", variadic(kMin)},
      {"Mod", mod},
      {"Mul", direct(kMultiply)},
      {"Neg", direct(kNegate)},
      {"Not", direct(kNot)},
      {"Or", direct(kOr)},
      {"PRelu", pRelu},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Relu", relu},
      {"Round", direct(kRound)},
      {"Sigmoid", direct(kSigmoid)},
      {"Sign", direct(kSign)},
      {"Sin", direct(kSin)},
      {"Softplus", softplus},
      {"Sqrt", direct(kSqrt)},
      {"Sub", direct(kSubtract)},
      {"Sum", variadic(kAdd)},
      {"Tanh", direct(kTanh)},
      {"Where", direct(kSelect)},
      {"Xor", direct(kXor)},
  };
}

}  // namespace poprt::compiler
