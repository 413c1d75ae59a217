// RNN, GRU and LSTM, unrolled. The inputs of all steps are projected in one product.
#include <algorithm>
#include <array>

#include "poprt/compiler/onnx/operators/activations.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

using enum Opcode;

constexpr int64_t kMaxSteps = 16384;

using Values = std::vector<Value>;

/// For all directions, given the default names for one.
std::vector<Activation> readActivations(OnnxNode& node, std::vector<std::string> names, int64_t directions) {
  Builder& graph = node.graph;
  std::vector<std::string> defaults;
  for (int64_t direction = 0; direction < directions; ++direction)
    defaults.insert(defaults.end(), names.begin(), names.end());
  names = node.attribute<std::vector<std::string>>("activations").value_or(defaults);
  if (names.size() < defaults.size()) fail("it needs {} activations", defaults.size());
  std::array parameters = {node.attribute<std::vector<float>>("activation_alpha").value_or(std::vector<float>()),
                           node.attribute<std::vector<float>>("activation_beta").value_or(std::vector<float>())};
  const auto take = [&](std::size_t which, float fallback) {
    if (which >= parameters.size() || parameters[which].empty()) return fallback;
    const float value = parameters[which].front();
    parameters[which].erase(parameters[which].begin());
    return value;
  };
  std::vector<Activation> activations;
  activations.reserve(names.size());
  for (const std::string& name : names) activations.push_back(activationNamed(graph, name, take));
  return activations;
}

/// One direction of a layer, at one step. States are [batch, hidden].
struct Cell {
  Builder& graph;
  int64_t hidden;
  std::span<const Activation> activations;
  std::optional<float> clip;
  Value recurrence;     // [hidden, gates * hidden]
  Value recurrentBias;  // [gates * hidden]
  std::optional<Value> peepholes;

  Value gate(Value all, int64_t index, int64_t count = 1) const {
    return graph.slice(all, graph.typeOf(all).rank() - 1, index * hidden, count * hidden);
  }
  Value add(Value a, Value b) const { return graph.apply(kAdd, {a, b}); }
  Value times(Value a, Value b) const { return graph.apply(kMultiply, {a, b}); }
  Value oneMinus(Value x) const { return graph.apply(kSubtract, {graph.scalarLike(x, 1), x}); }
  Value activate(std::size_t which, Value x) const {
    return activations[which](clip ? graph.clamp(x, -*clip, *clip) : x);
  }
  Value project(Value state, int64_t first, int64_t count) const {
    return add(graph.emit(MatMul(), {state, gate(recurrence, first, count)}), gate(recurrentBias, first, count));
  }
};

/// Takes the step's projected input and the states, and gives the new states, the output first.
using Recurrence = std::function<Values(const Cell& cell, Value input, const Values& states)>;

Results unroll(OnnxNode& node, int64_t gates, const std::vector<std::string>& defaultActivations,
               const Recurrence& step) {
  Builder& graph = node.graph;
  const std::string order = node.text("direction", "forward");
  if (order != "forward" && order != "reverse" && order != "bidirectional") fail("unknown direction '{}'", order);
  const int64_t directions = order == "bidirectional" ? 2 : 1;
  const bool batchFirst = node.flag("layout");
  node.flag("output_sequence");  // Before opset 7 it said whether the first output is wanted.
  if (node.inputType(0).rank() != 3 || node.inputType(1).rank() != 3 || node.inputType(2).rank() != 3)
    fail("X, W and R must have 3 axes");
  const auto timeFirst = [&](Value value) { return batchFirst ? graph.transpose(value, {1, 0, 2}) : value; };
  const Value x = timeFirst(node.input());
  const int64_t steps = graph.typeOf(x).dim(0);
  const Size batch = graph.typeOf(x).size(1);
  const int64_t hidden = node.inputType(2).dim(2);
  if (node.integer("hidden_size", hidden) != hidden) fail("hidden_size is not that of R");
  if (steps < 1 || steps > kMaxSteps) fail("a sequence has 1 to {} steps, not {}", kMaxSteps, steps);
  const std::vector<Activation> activations = readActivations(node, defaultActivations, directions);
  const std::optional<float> clip = node.attribute<float>("clip");
  const auto inputOrZeros = [&](std::size_t index, const Sizes& shape) {
    return graph.reshape(node.optionalInput(index).value_or(graph.filled({graph.typeOf(x).element, shape}, 0)), shape);
  };

  Values sequences;
  std::vector<Values> finals(gates == 4 ? 2 : 1);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto own = [&](Value all, const Sizes& shape) {
      return graph.reshape(graph.slice(all, 0, direction, 1), shape);
    };
    const Value biases = own(inputOrZeros(3, {directions, 2 * gates * hidden}), {2 * gates * hidden});
    Cell cell{graph,
              hidden,
              std::span(activations).subspan(direction * std::ssize(defaultActivations)),
              clip,
              graph.transpose(own(node.input(2), {gates * hidden, hidden}), {1, 0}),
              graph.slice(biases, 0, gates * hidden, gates * hidden)};
    if (node.optionalInput(7)) cell.peepholes = own(node.input(7), {3 * hidden});
    const Value weights = graph.transpose(own(node.input(1), {gates * hidden, graph.typeOf(x).dim(2)}), {1, 0});
    const Value projected = cell.add(graph.emit(MatMul(), {x, weights}), cell.gate(biases, 0, gates));
    Values states;
    while (states.size() < finals.size()) {
      states.push_back(own(timeFirst(inputOrZeros(5 + states.size(), batchFirst ? Sizes{batch, directions, hidden}
                                                                                : Sizes{directions, batch, hidden})),
                           {batch, hidden}));
    }

    Values outputs(steps);
    for (int64_t count = 0; count < steps; ++count) {
      const int64_t time = order == "reverse" || direction == 1 ? steps - 1 - count : count;
      Values next = step(cell, graph.reshape(graph.slice(projected, 0, time, 1), {batch, gates * hidden}), states);
      Value output = next[0];
      if (const auto lengths = node.optionalInput(4)) {  // Past its end, a sequence keeps its state and gives zeros.
        const Value running =
            graph.apply(kLess, {graph.scalarLike(*lengths, time), graph.reshape(*lengths, {batch, 1})});
        output = graph.apply(kSelect, {running, output, graph.scalarLike(output, 0)});
        for (std::size_t index = 0; index < next.size(); ++index)
          next[index] = graph.apply(kSelect, {running, next[index], states[index]});
      }
      outputs[time] = graph.withRank(output, 4);
      states = next;
    }
    sequences.push_back(graph.concat(outputs, 0));
    for (std::size_t index = 0; index < states.size(); ++index)
      finals[index].push_back(graph.withRank(states[index], 3));
  }
  Values results = {graph.moveAxis(graph.concat(sequences, 1), 2, batchFirst ? 0 : 2)};
  for (const Values& states : finals) results.push_back(timeFirst(graph.concat(states, 0)));
  return results;
}

Results rnn(OnnxNode& node) {
  return unroll(node, 1, {"Tanh"}, [](const Cell& cell, Value input, const Values& states) {
    return Values{cell.activate(0, cell.add(cell.project(states[0], 0, 1), input))};
  });
}

// The gates are update, reset and candidate.
Results gru(OnnxNode& node) {
  const bool resetsLast = node.flag("linear_before_reset");
  return unroll(node, 3, {"Sigmoid", "Tanh"}, [=](const Cell& cell, Value input, const Values& states) {
    const Value recurrent = cell.project(states[0], 0, resetsLast ? 3 : 2);
    const Value gates = cell.activate(0, cell.add(cell.gate(recurrent, 0, 2), cell.gate(input, 0, 2)));
    const Value update = cell.gate(gates, 0);
    const Value reset = cell.gate(gates, 1);
    const Value past =
        resetsLast ? cell.times(reset, cell.gate(recurrent, 2)) : cell.project(cell.times(reset, states[0]), 2, 1);
    const Value candidate = cell.activate(1, cell.add(past, cell.gate(input, 2)));
    const Value fresh = cell.times(cell.oneMinus(update), candidate);
    return Values{cell.add(fresh, cell.times(update, states[0]))};
  });
}

// The gates are input, output, forget and candidate.
Results lstm(OnnxNode& node) {
  const bool coupled = node.flag("input_forget");
  return unroll(node, 4, {"Sigmoid", "Tanh", "Tanh"}, [=](const Cell& cell, Value input, const Values& states) {
    const Value gates = cell.add(cell.project(states[0], 0, 4), input);
    const auto opening = [&](int64_t index, Value memory) {
      const Value sum = cell.gate(gates, index);
      return cell.activate(0,
                           cell.peepholes ? cell.add(sum, cell.times(cell.gate(*cell.peepholes, index), memory)) : sum);
    };
    const Value admitted = opening(0, states[1]);
    const Value kept = cell.times(coupled ? cell.oneMinus(admitted) : opening(2, states[1]), states[1]);
    const Value memory = cell.add(kept, cell.times(admitted, cell.activate(1, cell.gate(gates, 3))));
    const Value shown = opening(1, memory);
    return Values{cell.times(shown, cell.activations[2](memory)), memory};
  });
}

}  // namespace

LoweringTable recurrentOperators() { return {{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}}; }

}  // namespace poprt::compiler::onnx
