#pragma once

#include <functional>
#include <span>

#include "popef/io/bytes.hpp"
#include "runtime/program/invocation.hpp"
#include "runtime/simulator/expand.hpp"
#include "runtime/simulator/tile_machine.hpp"

namespace poprt::simulator {

/// Runs a model's tile plan on the tile machine. That proves the plan to be a real program; it is not fast.
class Executor {
 public:
  /// Sees each instruction before it runs, and may change it.
  using Interceptor = std::function<void(TileInstruction&)>;

  /// Gives the bytes of one of the plan's constants, in its plain layout.
  using ConstantReader = std::function<popef::io::Bytes(const Tensor&)>;

  /// Writes the constants to their tiles. The plan must outlive the executor.
  Executor(const TilePlan& plan, const ConstantReader& readConstant, Interceptor interceptor = {});
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Returns the cycles that the machine counted, without host transfers. If it throws, the outputs are untouched.
  int64_t run(const Invocation& invocation);

 private:
  void write(TensorIndex tensor, std::span<const std::byte> bytes) {
    machine_.write(expander_.piecesOf(tensor), bytes);
  }
  std::vector<std::byte> read(TensorIndex tensor) const { return machine_.read(expander_.piecesOf(tensor)); }

  Interceptor interceptor_;
  const TilePlan& plan_;
  Chip chip_;
  MemoryMap memory_;
  Expander expander_;
  TileMachine machine_;
};

}  // namespace poprt::simulator
