// Builds one step of the cell on scalars, in a graph of its own, and reads that graph off as an expression.
#include "poprt/compiler/onnx/operators/recurrent_pass.hpp"

namespace poprt::compiler::onnx {
namespace {

class CellTracer final : public Gates {
 public:
  CellTracer(Builder& graph, const RecurrentPass& pass) : graph_(graph), pass_(pass), gates_(pass.cell.gates) {
    for (int64_t value = 0; value < 2 * gates_ + pass.cell.states; ++value) addInput();
  }

  /// The primitive, and its operand of parameters.
  std::pair<Recurrence, Value> trace() && {
    std::vector<Value> states(pass_.cell.states);
    for (int64_t state = 0; state < pass_.cell.states; ++state) states[state] = static_cast<Value>(2 * gates_ + state);
    const std::vector<Activation> activations = pass_.activationsIn(scalars_);
    states = pass_.cell.step({scalars_, *this, activations, pass_.clip}, states);

    // Inputs come first, then constants, then results.
    std::vector<int> numbers(traced_.nodes.size());
    int next = 0;
    const auto numberAll = [&](const auto& isNext, const auto& action) {
      for (std::size_t index = 0; index < numbers.size(); ++index) {
        if (!isNext(traced_.nodes[index])) continue;
        numbers[index] = next++;
        action(static_cast<Value>(index));
      }
    };
    const TensorType row{graph_.typeOf(pass_.projected).element, {1, pass_.hidden}};
    Recurrence recurrence{.gates = gates_, .reverses = pass_.reverses, .roundsState = pass_.roundsState};
    numberAll([](const Node& node) { return node.isInput(); }, [](Value) {});
    numberAll([](const Node& node) { return node.constant() != nullptr; },
              [&](Value value) { parameters_.push_back(graph_.filled(row, scalars_.scalarOf(value).value())); });
    numberAll([](const Node& node) { return node.primitive() != nullptr; },
              [&](Value value) {
                const Node& node = traced_[value];
                Instruction instruction = std::get<Elementwise>(*node.primitive()).expression.at(0);
                for (int& argument : instruction.arguments) argument = numbers[indexOf(node.operands[argument])];
                recurrence.cell.push_back(std::move(instruction));
              });
    for (const Value state : states) recurrence.states.push_back(numbers[indexOf(state)]);
    if (gated_) recurrence.gated = numbers[indexOf(*gated_)];
    return {std::move(recurrence),
            parameters_.empty() ? graph_.filled({row.element, {0, pass_.hidden}}, 0) : graph_.concat(parameters_, 0)};
  }

  Value sum(int64_t gate) override {
    return scalars_.apply(Opcode::kAdd, {static_cast<Value>(gates_ + gate), static_cast<Value>(gate)});
  }
  Value lastOfInput() override { return static_cast<Value>(gates_ - 1); }
  Value lastOf(Value state) override {
    if (pass_.cell.isGated) gated_ = state;
    return scalars_.apply(Opcode::kAdd,
                          {static_cast<Value>(2 * gates_ - 1), addParameter(pass_.stateBias, gates_ - 1)});
  }
  std::optional<Value> peephole(int64_t gate) override {
    return pass_.peepholes ? std::optional(addParameter(*pass_.peepholes, gate)) : std::nullopt;
  }

 private:
  Value addInput() { return traced_.add({.definition = Input()}); }
  Value addParameter(Value all, int64_t gate) {
    parameters_.push_back(graph_.withRank(pass_.columns(graph_, all, gate), 2));
    return addInput();
  }

  Builder& graph_;
  const RecurrentPass& pass_;
  int64_t gates_;
  Graph traced_;
  Builder scalars_{traced_};
  std::vector<Value> parameters_;  // In the outer graph.
  std::optional<Value> gated_;
};

}  // namespace

RecurrentResults loopPass(Builder& graph, const RecurrentPass& pass) {
  const Cell& cell = pass.cell;
  const Size steps = graph.typeOf(pass.projected).size(0);
  const Size batch = graph.typeOf(pass.projected).size(1);
  // Where a gate only sums its two shares, the input's can carry both biases.
  const Value stateBias =
      graph.pad(pass.columns(graph, pass.stateBias, 0, cell.summedGates), {0},
                {(cell.gates - cell.summedGates) * pass.hidden}, graph.scalarLike(pass.projected, 0));
  const Value projected =
      graph.apply(Opcode::kAdd, {pass.projected, graph.apply(Opcode::kAdd, {pass.inputBias, stateBias})});
  std::vector<Value> states = pass.states;
  for (Value& state : states) state = graph.withRank(state, 3);
  const Value lengths = pass.lengths ? graph.reshape(*pass.lengths, {batch})
                                     : graph.broadcast(graph.sizes({DataType::S32}, {steps}), {batch});
  const auto [recurrence, parameters] = CellTracer(graph, pass).trace();
  std::vector<Value> operands = {projected, graph.concat(states, 0), lengths, parameters,
                                 pass.columns(graph, pass.recurrence, 0, cell.leadingGates())};
  if (cell.isGated) operands.push_back(pass.columns(graph, pass.recurrence, cell.gates - 1));

  const Value all = graph.emit(recurrence, operands);
  for (int64_t state = 0; state < cell.states; ++state) states[state] = graph.slice(all, 0, steps + state, 1);
  return {graph.reshape(graph.slice(all, 0, 0, steps), {steps, 1, batch, pass.hidden}), states};
}

}  // namespace poprt::compiler::onnx
