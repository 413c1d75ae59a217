// The two ways to take a cell through a sequence.
#pragma once

#include "poprt/compiler/onnx/operators/recurrent_cell.hpp"

namespace poprt::compiler::onnx {

/// One direction of a layer.
struct RecurrentPass {
  const Cell& cell;
  std::function<std::vector<Activation>(Builder& graph)> activationsIn;
  std::optional<float> clip;
  bool reverses = false;
  bool roundsState = false;  // As in Recurrence.
  int64_t hidden = 0;

  Value projected;                 // [steps, batch, gates * hidden]: the input times its weights.
  Value recurrence;                // [hidden, gates * hidden]
  Value inputBias;                 // [gates * hidden]
  Value stateBias;                 // The same.
  std::optional<Value> peepholes;  // [3 * hidden]
  std::optional<Value> lengths;    // [batch]
  std::vector<Value> states;       // Each [batch, hidden].

  /// Some gates' columns of a value that has them all.
  Value columns(Builder& graph, Value all, int64_t gate, int64_t count = 1) const {
    return graph.slice(all, graph.typeOf(all).rank() - 1, gate * hidden, count * hidden);
  }
};

struct RecurrentResults {
  Value outputs;              // [steps, 1, batch, hidden]
  std::vector<Value> states;  // Each [1, batch, hidden].
};

/// Nodes for each step, which the tiles can run. The number of steps must be fixed.
RecurrentResults unrollPass(Builder& graph, const RecurrentPass& pass);

/// One Recurrence, however many steps there are.
RecurrentResults loopPass(Builder& graph, const RecurrentPass& pass);

}  // namespace poprt::compiler::onnx
