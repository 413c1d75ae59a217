#include "poprt/compiler/onnx/operators/recurrent_cell.hpp"

namespace poprt::compiler::onnx {
namespace {

struct CellArithmetic : CellContext {
  Value add(Value a, Value b) const { return graph.apply(Opcode::kAdd, {a, b}); }
  Value times(Value a, Value b) const { return graph.apply(Opcode::kMultiply, {a, b}); }
  Value oneMinus(Value x) const { return graph.apply(Opcode::kSubtract, {graph.scalarLike(x, 1), x}); }
  Value activate(std::size_t which, Value x) const {
    return activations[which](clip ? graph.clamp(x, -*clip, *clip) : x);
  }
};

}  // namespace

Cell plainCell() {
  const auto step = [](const CellContext& context, const std::vector<Value>& /*states*/) {
    return std::vector{CellArithmetic{context}.activate(0, context.gates.sum(0))};
  };
  return {.defaultActivations = {"Tanh"}, .step = step};
}

// The gates are update, reset and candidate.
Cell gruCell(bool resetsLast) {
  const auto step = [=](const CellContext& context, const std::vector<Value>& states) {
    const CellArithmetic cell{context};
    const Value reset = cell.activate(0, cell.gates.sum(1));
    const Value past =
        resetsLast ? cell.times(reset, cell.gates.lastOf(states[0])) : cell.gates.lastOf(cell.times(reset, states[0]));
    const Value candidate = cell.activate(1, cell.add(past, cell.gates.lastOfInput()));
    const Value update = cell.activate(0, cell.gates.sum(0));
    const Value fresh = cell.times(cell.oneMinus(update), candidate);
    return std::vector{cell.add(fresh, cell.times(update, states[0]))};
  };
  return {
      .gates = 3, .summedGates = 2, .isGated = !resetsLast, .defaultActivations = {"Sigmoid", "Tanh"}, .step = step};
}

// The gates are input, output, forget and candidate.
Cell lstmCell(bool couplesGates) {
  const auto step = [=](const CellContext& context, const std::vector<Value>& states) {
    const CellArithmetic cell{context};
    const auto opening = [&](int64_t gate, Value memory) {
      const Value sum = cell.gates.sum(gate);
      const std::optional<Value> peephole = cell.gates.peephole(gate);
      return cell.activate(0, peephole ? cell.add(sum, cell.times(*peephole, memory)) : sum);
    };
    const Value admitted = opening(0, states[1]);
    const Value kept = cell.times(couplesGates ? cell.oneMinus(admitted) : opening(2, states[1]), states[1]);
    const Value memory = cell.add(kept, cell.times(admitted, cell.activate(1, cell.gates.sum(3))));
    const Value shown = opening(1, memory);
    return std::vector{cell.times(shown, cell.activations[2](memory)), memory};
  };
  return {.gates = 4, .summedGates = 4, .states = 2, .defaultActivations = {"Sigmoid", "Tanh", "Tanh"}, .step = step};
}

}  // namespace poprt::compiler::onnx
