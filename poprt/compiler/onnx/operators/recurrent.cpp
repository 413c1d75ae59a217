// RNN, GRU and LSTM. The inputs of all steps are projected in one product.
#include <array>

#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/recurrent_pass.hpp"
#include "poprt/compiler/onnx/operators/registry.hpp"

namespace poprt::compiler::onnx {
namespace {

/// The activations of all directions, which can be made in any graph.
class ActivationList {
 public:
  ActivationList(OnnxNode& node, const Cell& cell, int64_t directions) : each_(std::ssize(cell.defaultActivations)) {
    std::vector<std::string> defaults;
    for (int64_t direction = 0; direction < directions; ++direction)
      defaults.insert(defaults.end(), cell.defaultActivations.begin(), cell.defaultActivations.end());
    names_ = node.attribute<std::vector<std::string>>("activations").value_or(defaults);
    if (names_.size() < defaults.size()) fail("it needs {} activations", defaults.size());
    parameters_ = {node.attribute<std::vector<float>>("activation_alpha").value_or(std::vector<float>()),
                   node.attribute<std::vector<float>>("activation_beta").value_or(std::vector<float>())};
  }

  std::vector<Activation> of(int64_t direction, Builder& graph) const {
    std::array<std::size_t, 2> taken{};
    const auto take = [&](std::size_t which, float fallback) {
      const bool isGiven = which < taken.size() && taken[which] < parameters_[which].size();
      return isGiven ? parameters_[which][taken[which]++] : fallback;
    };
    std::vector<Activation> all;
    all.reserve(names_.size());
    for (const std::string& name : names_) all.push_back(activationNamed(graph, name, take));
    return {all.begin() + direction * each_, all.end()};
  }

 private:
  int64_t each_;
  std::vector<std::string> names_;
  std::array<std::vector<float>, 2> parameters_;
};

/// Fails a request unless each length is from 0 to `steps`.
Value checkedLengths(Builder& graph, Value lengths, const Size& steps) {
  const Value wide = graph.cast(lengths, DataType::S64);
  const Value limit = graph.size(steps + 1);
  const Value noNegatives = graph.apply(Opcode::kSelect, {graph.apply(Opcode::kLess, wide, 0), limit, wide});
  return graph.cast(graph.apply(Opcode::kWrapIndex, {noNegatives, limit}), DataType::S32);
}

/// One direction's W or R of a DynamicQuantizeLSTM, which has them as [features, gates * hidden].
ScaledBytes quantizedWeights(OnnxNode& node, std::size_t index, int64_t direction) {
  const auto own = [&](std::size_t input) {
    if (node.inputType(input).rank() == 0) fail("input {} needs an axis for the directions", input);
    return node.graph.reshape(node.graph.slice(node.input(input), 0, direction, 1),
                              node.inputType(input).shape.from(1));
  };
  return {own(index), own(6 + 2 * index), own(7 + 2 * index)};
}

Results recurrentLayer(OnnxNode& node, const Cell& cell, bool isQuantized = false) {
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
  const TensorType& type = graph.typeOf(x);
  const Size batch = type.size(1);
  const int64_t hidden = node.inputType(2).dim(isQuantized ? 1 : 2);
  const int64_t columns = cell.gates * hidden;
  if (node.integer("hidden_size", hidden) != hidden) fail("hidden_size is not that of R");
  const ActivationList activations(node, cell, directions);
  const std::optional<float> clip = node.attribute<float>("clip");
  const auto inputOrZeros = [&](std::size_t index, const Sizes& shape) {
    return graph.reshape(node.optionalInput(index).value_or(graph.filled({type.element, shape}, 0)), shape);
  };
  std::optional<Value> lengths = node.optionalInput(4);
  if (lengths) {
    graph.requireEqual(graph.typeOf(*lengths).elements(), batch,
                       "needs one of sequence_lens for each item of the batch");
    lengths = checkedLengths(graph, *lengths, type.size(0));
  }
  // As in ONNX Runtime, an empty sequence ends with zeros, and not with its initial state.
  const auto unlessEmpty = [&](Value state) {
    if (!lengths) return state;
    const Value isEmpty = graph.apply(Opcode::kEqual, graph.reshape(*lengths, {batch, 1}), 0);
    return graph.apply(Opcode::kSelect, {isEmpty, graph.scalarLike(state, 0), state});
  };
  const bool loops = graph.allowsControl() && computeType(type.element) == DataType::F32;
  if (!loops) Unrolling::Scope(node.provenance.unrolling).count(type.dim(0));

  std::vector<Value> sequences;
  std::vector<std::vector<Value>> finals(cell.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto own = [&](Value all, const Sizes& shape) {
      return graph.reshape(graph.slice(all, 0, direction, 1), shape);
    };
    const Value biases = own(inputOrZeros(3, {directions, 2 * columns}), {2 * columns});
    const auto weights = [&](std::size_t index) {
      return graph.transpose(own(node.input(index), {columns, node.inputType(index).size(2)}), {1, 0});
    };
    RecurrentPass pass{.cell = cell,
                       .activationsIn = [&](Builder& target) { return activations.of(direction, target); },
                       .clip = clip,
                       .reverses = order == "reverse" || direction == 1,
                       .roundsState = isQuantized,
                       .hidden = hidden,
                       .projected = isQuantized ? multiplyScaled(graph, quantizedByRange(graph, x),
                                                                 quantizedWeights(node, 1, direction))
                                                : graph.emit(MatMul(), {x, weights(1)}),
                       .recurrence = isQuantized ? valuesOf(graph, quantizedWeights(node, 2, direction)) : weights(2),
                       .inputBias = graph.slice(biases, 0, 0, columns),
                       .stateBias = graph.slice(biases, 0, columns, columns),
                       .lengths = lengths};
    if (node.optionalInput(7)) pass.peepholes = own(node.input(7), {3 * hidden});
    const Sizes stateShape = batchFirst ? Sizes{batch, directions, hidden} : Sizes{directions, batch, hidden};
    for (int64_t state = 0; state < cell.states; ++state)
      pass.states.push_back(own(timeFirst(inputOrZeros(5 + state, stateShape)), {batch, hidden}));

    const auto [outputs, states] = loops ? loopPass(graph, pass) : unrollPass(graph, pass);
    sequences.push_back(outputs);
    for (int64_t state = 0; state < cell.states; ++state) finals[state].push_back(unlessEmpty(states[state]));
  }
  std::vector<Value> results = {graph.moveAxis(graph.concat(sequences, 1), 2, batchFirst ? 0 : 2)};
  for (const std::vector<Value>& states : finals) results.push_back(timeFirst(graph.concat(states, 0)));
  return results;
}

Results rnn(OnnxNode& node) { return recurrentLayer(node, plainCell()); }
Results gru(OnnxNode& node) { return recurrentLayer(node, gruCell(node.flag("linear_before_reset"))); }
Results lstm(OnnxNode& node) { return recurrentLayer(node, lstmCell(node.flag("input_forget"))); }

Results dynamicQuantizeLstm(OnnxNode& node) {
  if (node.inputCount() != 12) fail("it takes 12 inputs, not {}", node.inputCount());
  return recurrentLayer(node, lstmCell(node.flag("input_forget")), true);
}

}  // namespace

LoweringTable recurrentOperators() {
  return {{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}, {"com.microsoft::DynamicQuantizeLSTM", dynamicQuantizeLstm}};
}

}  // namespace poprt::compiler::onnx
