// The small patterns that several passes look for.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "poprt/compiler/passes/rewriter.hpp"

namespace poprt::compiler::passes {

/// The opcode, if the node is one elementwise operation on its operands in order, as Builder::apply makes them.
std::optional<Opcode> opcodeOf(const Node& node);

/// The operands if the value is that operation, and otherwise none.
std::span<const Value> argumentsOf(const Builder& graph, Value value, Opcode opcode);

/// The same for an operation that commutes, as pairs in both orders.
std::vector<std::pair<Value, Value>> inEitherOrder(const Builder& graph, Value value, Opcode opcode);

struct Scaled {
  Value value;
  double factor = 1;
  bool exclusive = true;  // Whether `value` and all that was peeled off have one use each.
};

/// Peels off multiplications and divisions by finite scalar constants.
Scaled withoutScale(const Rewriter& graph, Value value);

/// Whether the value is a constant whose elements all pass the test.
bool isConstantWhere(const Builder& graph, Value value, bool (*test)(float));

inline bool isFiniteConstant(const Builder& graph, Value value) {
  return isConstantWhere(graph, value, [](float x) { return std::isfinite(x); });
}

/// Whether `value` broadcasts to `type` and varies along its last axis alone, if at all.
bool isPerColumn(const Builder& graph, Value value, const TensorType& type);

/// Such a value as a vector with one element for each column.
Value asColumnVector(Builder& graph, Value value, const TensorType& type);

}  // namespace poprt::compiler::passes
