#include "poprt/compiler/onnx/operators/activations.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

namespace poprt::compiler::onnx {

using enum Opcode;

Value softplusOf(Builder& graph, Value x) {
  const Value decay = graph.apply(kExp, {graph.apply(kNegate, {graph.apply(kAbs, {x})})});
  return graph.apply(kAdd, {graph.apply(kMax, x, 0), graph.apply(kLog1p, {decay})});
}

Activation activationNamed(Builder& graph, std::string name, const ActivationParameter& parameter) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto times = [&graph](Value x, float factor) { return graph.apply(kMultiply, x, factor); };
  const auto affine = [=, &graph](Value x, float alpha, float beta) {
    return graph.apply(kAdd, times(x, alpha), beta);
  };
  const auto ifNegative = [&graph](Value x, Value negative) {
    return graph.apply(kSelect, {graph.apply(kLess, x, 0), negative, x});
  };
  const auto exponential = [=, &graph](Value x, float alpha) {
    return ifNegative(x, affine(graph.apply(kExp, {x}), alpha, -alpha));
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();

  if (name == "sigmoid") return [&graph](Value x) { return graph.apply(kSigmoid, {x}); };
  if (name == "tanh") return [&graph](Value x) { return graph.apply(kTanh, {x}); };
  if (name == "relu") return [&graph](Value x) { return graph.apply(kMax, x, 0); };
  if (name == "softplus") return [&graph](Value x) { return softplusOf(graph, x); };
  if (name == "softsign")
    return [&graph](Value x) { return graph.apply(kDivide, {x, graph.apply(kAdd, graph.apply(kAbs, {x}), 1)}); };
  if (name == "leakyrelu") {
    return [=, &graph, a = parameter(0, 0.01F)](Value x) {
      return a > 0 && a <= 1 ? graph.apply(kMax, {x, times(x, a)}) : ifNegative(x, times(x, a));
    };
  }
  if (name == "elu") return [=, a = parameter(0, 1)](Value x) { return exponential(x, a); };
  if (name == "selu")
    return [=, a = parameter(0, 1.67326319F), c = parameter(2, 1.05070102F)](Value x) {
      return times(exponential(x, a), c);
    };
  if (name == "affine") return [=, a = parameter(0, 1), b = parameter(1, 0)](Value x) { return affine(x, a, b); };
  if (name == "clip")
    return
        [&graph, a = parameter(0, -kInfinity), b = parameter(1, kInfinity)](Value x) { return graph.clamp(x, a, b); };
  if (name == "hardsigmoid")
    return [=, &graph, a = parameter(0, 0.2F), b = parameter(1, 0.5F)](Value x) {
      return graph.clamp(affine(x, a, b), 0, 1);
    };
  if (name == "scaledtanh")
    return [=, &graph, a = parameter(0, 1), b = parameter(1, 1)](Value x) {
      return times(graph.apply(kTanh, {times(x, b)}), a);
    };
  if (name == "parametricsoftplus")
    return [=, &graph, a = parameter(0, 1), b = parameter(1, 1)](Value x) {
      return times(softplusOf(graph, times(x, b)), a);
    };
  if (name == "thresholdedrelu") {
    return [&graph, a = parameter(0, 1)](Value x) {
      return graph.apply(kSelect, {graph.apply(kLess, {graph.scalarLike(x, a), x}), x, graph.scalarLike(x, 0)});
    };
  }
  fail("activation '{}' is not supported", name);
}

}  // namespace poprt::compiler::onnx
