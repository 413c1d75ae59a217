#include "poprt/compiler/onnx/operators/quantization.hpp"
#include "poprt/compiler/onnx/operators/recurrent_pass.hpp"

namespace poprt::compiler::onnx {
namespace {

class GatesOfStep final : public Gates {
 public:
  GatesOfStep(Builder& graph, const RecurrentPass& pass, Value input, Value previous)
      : graph_(graph), pass_(pass), input_(input), recurrent_(project(previous, 0, pass.cell.leadingGates())) {
    const int64_t summed = pass.cell.summedGates;
    sums_ =
        graph.apply(Opcode::kAdd, {pass.columns(graph, recurrent_, 0, summed), pass.columns(graph, input, 0, summed)});
  }

  Value sum(int64_t gate) override { return pass_.columns(graph_, sums_, gate); }
  Value lastOfInput() override { return pass_.columns(graph_, input_, pass_.cell.gates - 1); }
  Value lastOf(Value state) override {
    const int64_t last = pass_.cell.gates - 1;
    return pass_.cell.isGated ? project(state, last, 1) : pass_.columns(graph_, recurrent_, last);
  }
  std::optional<Value> peephole(int64_t gate) override {
    return pass_.peepholes ? std::optional(pass_.columns(graph_, *pass_.peepholes, gate)) : std::nullopt;
  }

 private:
  Value project(Value state, int64_t first, int64_t count) const {
    if (pass_.roundsState) state = valuesOf(graph_, quantizedByRange(graph_, state));
    const Value product = graph_.emit(MatMul(), {state, pass_.columns(graph_, pass_.recurrence, first, count)});
    return graph_.apply(Opcode::kAdd, {product, pass_.columns(graph_, pass_.stateBias, first, count)});
  }

  Builder& graph_;
  const RecurrentPass& pass_;
  Value input_;
  Value recurrent_;
  Value sums_{};
};

}  // namespace

RecurrentResults unrollPass(Builder& graph, const RecurrentPass& pass) {
  const int64_t steps = graph.typeOf(pass.projected).dim(0);
  const Size batch = graph.typeOf(pass.projected).size(1);
  if (steps < 1) fail("a sequence of no steps cannot be unrolled");
  const std::vector<Activation> activations = pass.activationsIn(graph);
  const Value projected = graph.apply(Opcode::kAdd, {pass.projected, pass.inputBias});

  std::vector<Value> states = pass.states;
  std::vector<Value> outputs(steps);
  for (int64_t count = 0; count < steps; ++count) {
    const int64_t time = pass.reverses ? steps - 1 - count : count;
    const Value input = graph.reshape(graph.slice(projected, 0, time, 1), {batch, pass.cell.gates * pass.hidden});
    GatesOfStep gates(graph, pass, input, states[0]);
    std::vector<Value> next = pass.cell.step({graph, gates, activations, pass.clip}, states);
    Value output = next[0];
    if (pass.lengths) {  // Past its end, a sequence keeps its state and gives zeros.
      const Value running =
          graph.apply(Opcode::kLess, {graph.scalarLike(*pass.lengths, time), graph.reshape(*pass.lengths, {batch, 1})});
      output = graph.apply(Opcode::kSelect, {running, output, graph.scalarLike(output, 0)});
      for (std::size_t index = 0; index < next.size(); ++index)
        next[index] = graph.apply(Opcode::kSelect, {running, next[index], states[index]});
    }
    outputs[time] = graph.withRank(output, 4);
    states = next;
  }
  for (Value& state : states) state = graph.withRank(state, 3);
  return {graph.concat(outputs, 0), states};
}

}  // namespace poprt::compiler::onnx
