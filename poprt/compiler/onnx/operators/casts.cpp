// Operators that change the element type.
#include "poprt/compiler/onnx/operators/formulas.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"
#include "poprt/compiler/onnx/operators/strings.hpp"
#include "runtime/program/narrow_types.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

Value toPowerOfTwo(Builder& graph, Value x, const std::string& mode, bool saturates) {
  if (mode != "up" && mode != "down" && mode != "nearest") fail("unknown round_mode '{}'", mode);
  Value magnitude = graph.apply(kAbs, {graph.cast(x, DataType::F32)});
  if (saturates) magnitude = graph.apply(kMin, magnitude, largestOf(DataType::F8E8M0));
  // The cast drops the mantissa, so a carry out of it rounds up.
  const Value bits = graph.apply(kAdd, graph.emit(Reinterpret{DataType::U32}, {magnitude}),
                                 mode == "up"        ? 0x7fffff
                                 : mode == "nearest" ? 0x400000
                                                     : 0);
  const Value rounded = graph.emit(Reinterpret{DataType::F32}, {bits});
  return graph.cast(graph.apply(kSelect, {graph.apply(kIsNan, {magnitude}), magnitude, rounded}), DataType::F8E8M0);
}

Value castTo(OnnxNode& node, DataType element) {
  const bool saturates = node.flag("saturate", true);
  const std::string mode = node.text("round_mode", "up");
  if (element == node.inputType().element) return node.input();
  if (element == DataType::STRING) return convertStrings(node, node.input(), element);
  const Value x =
      node.inputType().element == DataType::STRING ? convertStrings(node, node.input(), element) : node.input();
  if (element == DataType::F8E8M0) return toPowerOfTwo(node.graph, x, mode, saturates);
  const bool isEightBitFloat = isNarrow(element) && popef::sizeInBits(element) == 8;
  return saturates && isEightBitFloat ? saturatingCast(node.graph, x, element) : node.graph.cast(x, element);
}

Results cast(OnnxNode& node) {
  if (node.opset < 6) fail("Cast needs opset 6 or later");
  return castTo(node, elementOrStringTypeOf(node.required<int64_t>("to")));
}

Results castLike(OnnxNode& node) { return castTo(node, node.inputType(1).element); }

Results bitCast(OnnxNode& node) {
  const DataType element = elementTypeOf(node.required<int64_t>("to"));
  const DataType stored = element == DataType::BOOL ? DataType::U8 : element;
  return node.graph.cast(node.graph.emit(Reinterpret{stored}, {node.input()}), element);
}

}  // namespace

LoweringTable castOperators() {
  return {
      {"BitCast", bitCast, {.handlesBfloat16 = true}},
      {"Cast", cast, {.takesStrings = true, .handlesBfloat16 = true}},
      {"CastLike", castLike, {.takesStrings = true, .handlesBfloat16 = true}},
  };
}

}  // namespace poprt::compiler::onnx
