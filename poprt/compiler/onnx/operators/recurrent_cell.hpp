// What one step of a recurrent layer computes, apart from how the steps are repeated.
#pragma once

#include <span>

#include "poprt/compiler/onnx/operators/activations.hpp"

namespace poprt::compiler::onnx {

/// The products of one step. Each value that it gives has the shape of a state.
class Gates {
 public:
  Gates() = default;
  Gates(const Gates&) = delete;
  Gates& operator=(const Gates&) = delete;
  virtual ~Gates() = default;

  /// For one of the summed gates: the shares of the input and of the previous output, with both biases.
  virtual Value sum(int64_t gate) = 0;

  /// For a last gate that is not summed: its two shares apart, each with its bias. `state` is the previous output
  /// itself, unless the cell is gated.
  virtual Value lastOfInput() = 0;
  virtual Value lastOf(Value state) = 0;

  virtual std::optional<Value> peephole(int64_t gate) = 0;
};

struct CellContext {
  Builder& graph;
  Gates& gates;
  std::span<const Activation> activations;
  std::optional<float> clip;
};

struct Cell {
  int64_t gates = 1;
  int64_t summedGates = 1;
  int64_t states = 1;
  bool isGated = false;  // The last gate's product needs the results of the others.
  std::vector<std::string> defaultActivations;

  /// From the states to the new ones, with the output first.
  std::function<std::vector<Value>(const CellContext& context, const std::vector<Value>& states)> step;

  /// Those whose product takes the previous output as it is.
  int64_t leadingGates() const { return isGated ? gates - 1 : gates; }
};

Cell plainCell();
Cell gruCell(bool resetsLast);
Cell lstmCell(bool couplesGates);

}  // namespace poprt::compiler::onnx
