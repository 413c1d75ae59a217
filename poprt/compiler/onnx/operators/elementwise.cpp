#include <cmath>
#include <limits>
#include <numbers>

#include "poprt/compiler/onnx/operators/activations.hpp"
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/strings.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

/// Before opset 7, a second input could line up with the first from any axis.
Value secondInput(OnnxNode& node) {
  const bool broadcasts = node.flag("broadcast");
  const std::optional<int64_t> axis = node.attribute<int64_t>("axis");
  Sizes shape = node.inputType(1).shape;
  const int64_t rank = node.inputType().rank();
  while (broadcasts && axis && std::ssize(shape) < rank - normalizeAxis(*axis, rank)) shape.push_back(1);
  return node.graph.reshape(node.input(1), shape);
}

Lowering direct(Opcode opcode) {
  return [=](OnnxNode& node) {
    return node.graph.apply(opcode,
                            node.inputCount() == 2 ? std::vector{node.input(0), secondInput(node)} : node.inputs());
  };
}

Results equalElements(OnnxNode& node) {
  if (node.inputType().element != DataType::STRING) return direct(kEqual)(node);
  return areEqualStrings(node, node.input(0), node.input(1));
}

Results selectElements(OnnxNode& node) {
  if (node.inputType(1).element != DataType::STRING) return direct(kSelect)(node);
  return selectStrings(node.graph, node.input(0), node.input(1), node.input(2));
}

Lowering swapped(Opcode opcode) {
  return [=](OnnxNode& node) { return node.graph.apply(opcode, {secondInput(node), node.input(0)}); };
}

Lowering logical(Opcode opcode) {
  return [=](OnnxNode& node) {
    if (node.inputType().element != DataType::BOOL) fail("it takes bools, not {}", toString(node.inputType()));
    return direct(opcode)(node);
  };
}

Results bitShift(OnnxNode& node) {
  const auto direction = node.required<std::string>("direction");
  if (direction != "LEFT" && direction != "RIGHT") fail("unknown direction '{}'", direction);
  return node.graph.apply(direction == "LEFT" ? kShiftLeft : kShiftRight, node.inputs());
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
  const bool perChannel = node.opset < 7 && node.inputType(1).rank() == 1 && node.inputType().rank() > 2;
  return leak(node.graph, node.input(),
              perChannel ? alongChannels(node.graph, node.input(1), node.inputType().rank()) : node.input(1));
}

Results clip(OnnxNode& node) {
  Builder& graph = node.graph;
  Value result = node.input();
  const auto limit = [&](Opcode opcode, std::string_view name, std::size_t index) {
    std::optional<Value> bound = node.optionalInput(index);
    if (node.opset < 11)
      bound = graph.scalarLike(floatInput(node),
                               node.number(name, (opcode == kMax ? -1 : 1) * std::numeric_limits<float>::max()));
    if (bound) result = graph.apply(opcode, {result, graph.reshape(*bound, {})});
  };
  limit(kMax, "min", 1);
  limit(kMin, "max", 2);
  return result;
}

Value exponentialBelowZero(Builder& graph, Value x, float alpha) {
  const Value below = graph.apply(kMultiply, graph.apply(kSubtract, graph.apply(kExp, {x}), 1), alpha);
  return graph.apply(kSelect, {graph.apply(kLess, x, 0), below, x});
}

Results elu(OnnxNode& node) { return exponentialBelowZero(node.graph, floatInput(node), node.number("alpha", 1)); }

Results selu(OnnxNode& node) {
  const bool rough = node.opset < 6;
  const Value x =
      exponentialBelowZero(node.graph, floatInput(node), node.number("alpha", rough ? 1.6732F : 1.67326319F));
  return node.graph.apply(kMultiply, x, node.number("gamma", rough ? 1.0507F : 1.05070102F));
}

Results hardSigmoid(OnnxNode& node) {
  Builder& graph = node.graph;
  return graph.clamp(graph.apply(kAdd, graph.apply(kMultiply, floatInput(node), node.number("alpha", 0.2F)),
                                 node.number("beta", 0.5F)),
                     0, 1);
}

Results gelu(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value x = floatInput(node);
  const std::string approximation = node.text("approximate", "none");
  if (approximation == "none") return graph.apply(kGelu, {x});
  if (approximation != "tanh") fail("unknown approximation '{}'", approximation);
  return geluByTanh(graph, x);
}

// ONNX's own body, log(1 + exp(x)), overflows from x = 89 on.
Results softplus(OnnxNode& node) { return softplusOf(node.graph, node.input()); }

// ONNX's own body would round the threshold and the bias to the input's type.
Results shrink(OnnxNode& node) {
  Builder& graph = node.graph;
  const DataType element = node.inputType().element;
  const Value x = graph.cast(node.input(), isFloat(element) ? element : DataType::F64);
  const float threshold = node.number("lambd", 0.5F);
  const float bias = node.number("bias", 0);
  const Value ifNotBelow = graph.apply(kSelect, {graph.apply(kLess, {graph.scalarLike(x, threshold), x}),
                                                 graph.apply(kSubtract, x, bias), graph.scalarLike(x, 0)});
  return graph.cast(graph.apply(kSelect, {graph.apply(kLess, x, -threshold), graph.apply(kAdd, x, bias), ifNotBelow}),
                    element);
}

// ONNX's own body turns a scalar into a vector.
Results celu(OnnxNode& node) {
  Builder& graph = node.graph;
  const float alpha = node.number("alpha", 1);
  const Value growth = graph.apply(kSubtract, graph.apply(kExp, {graph.apply(kDivide, floatInput(node), alpha)}), 1);
  return graph.apply(kSelect,
                     {graph.apply(kLess, node.input(), 0), graph.apply(kMultiply, growth, alpha), node.input()});
}

/// For a test of its values, which works on the narrow floats too.
Value testedInput(OnnxNode& node) {
  const Value x = node.graph.cast(node.input(), wideTypeOf(node.inputType().element));
  if (!isFloat(node.graph.typeOf(x).element))
    fail("it takes floating-point numbers, not {}", toString(node.inputType()));
  return x;
}

Results isNan(OnnxNode& node) { return node.graph.apply(kIsNan, {testedInput(node)}); }

Results isInf(OnnxNode& node) {
  Builder& graph = node.graph;
  const Value x = testedInput(node);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Nothing equals NaN, which so switches a test off.
  const Value above = graph.apply(kEqual, x, node.flag("detect_positive", true) ? kInfinity : NAN);
  const Value below = graph.apply(kEqual, x, node.flag("detect_negative", true) ? -kInfinity : NAN);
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
  const Value exponent = secondInput(node);
  const DataType element = node.inputType().element;
  if (const std::optional<double> small = graph.scalarOf(exponent); small == 2.0 || small == 3.0) {
    const Value square = graph.apply(kMultiply, {base, base});
    return graph.withRank(small == 2.0 ? square : graph.apply(kMultiply, {square, base}), node.inputType(1).rank());
  }
  // The exponent must not be rounded to the base's type: an odd one could become even, and lose the result's sign.
  const DataType exponentType = node.inputType(1).element;
  const std::optional<double> known = graph.scalarOf(exponent);
  const bool fitsFloat32 = popef::sizeInBits(exponentType) <= 16 || exponentType == DataType::F32 ||
                           (known && std::abs(*known) < 0x1p24 && *known == static_cast<float>(*known));
  DataType working = DataType::F64;
  if (exponentType == element || (!isFloat(element) && !isFloat(exponentType))) {
    working = element;
  } else if (isFloat(element) && fitsFloat32) {
    working = computeType(element);
  }
  return graph.cast(graph.apply(kPower, {graph.cast(base, working), graph.cast(exponent, working)}), element);
}

}  // namespace

LoweringTable elementwiseOperators() {
  return {
      {"Abs", direct(kAbs)},
      {"Acos", direct(kAcos)},
      {"Acosh", direct(kAcosh)},
      {"Add", direct(kAdd)},
      {"And", logical(kAnd)},
      {"Asin", direct(kAsin)},
      {"Asinh", direct(kAsinh)},
      {"Atan", direct(kAtan)},
      {"Atanh", direct(kAtanh)},
      {"BitShift", bitShift},
      {"BitwiseAnd", direct(kAnd)},
      {"BitwiseNot", direct(kNot)},
      {"BitwiseOr", direct(kOr)},
      {"BitwiseXor", direct(kXor)},
      {"Ceil", direct(kCeil)},
      {"Celu", celu, kRoundsOnce},
      {"Clip", clip},
      {"Cos", direct(kCos)},
      {"Cosh", direct(kCosh)},
      {"Div", direct(kDivide)},
      {"Elu", elu, kRoundsOnce},
      {"Equal", equalElements, kTakesStrings},
      {"Erf", direct(kErf)},
      {"Exp", direct(kExp)},
      {"Floor", direct(kFloor)},
      {"Gelu", gelu},
      {"Greater", swapped(kLess)},
      {"GreaterOrEqual", swapped(kLessOrEqual)},
      {"HardSigmoid", hardSigmoid, kRoundsOnce},
      {"Identity", identity, kPassesBundlesOnToo},
      {"IsInf", isInf},
      {"IsNaN", isNan},
      {"LeakyRelu", leakyRelu, kRoundsOnce},
      {"Less", direct(kLess)},
      {"LessOrEqual", direct(kLessOrEqual)},
      {"Log", direct(kLog)},
      {"Max", variadic(kMax)},
      {"Mean", mean, kRoundsOnce},
      {"Min", variadic(kMin)},
      {"Mod", mod},
      {"Mul", direct(kMultiply)},
      {"Neg", direct(kNegate)},
      {"Not", logical(kNot)},
      {"Or", logical(kOr)},
      {"PRelu", pRelu},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Relu", relu},
      {"Round", direct(kRound)},
      {"Selu", selu, kRoundsOnce},
      {"Shrink", shrink, kRoundsOnce},
      {"Sigmoid", direct(kSigmoid)},
      {"Sign", direct(kSign)},
      {"Sin", direct(kSin)},
      {"Sinh", direct(kSinh)},
      {"Softplus", softplus, kRoundsOnce},
      {"Sqrt", direct(kSqrt)},
      {"Sub", direct(kSubtract)},
      {"Sum", variadic(kAdd), kRoundsOnce},
      {"Tan", direct(kTan)},
      {"Tanh", direct(kTanh)},
      {"Where", selectElements, kTakesStrings},
      {"Xor", logical(kXor)},
  };
}

}  // namespace poprt::compiler::onnx
