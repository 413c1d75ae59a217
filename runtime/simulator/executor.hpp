#pragma once

#include <functional>
#include <span>

#include "runtime/device/linked_program.hpp"
#include "runtime/ipu/expand.hpp"
#include "runtime/ipu/tile_machine.hpp"

namespace poprt::device {

/// Runs a model's tile plan on the tile machine. That proves the plan to be a real program; it is not fast.
class TileExecutor {
 public:
  /// Sees each instruction before it runs, and may change it.
  using Interceptor = std::function<void(sim::TileInstruction&)>;

  explicit TileExecutor(LinkedProgram linked, Interceptor interceptor = {});
  TileExecutor(const TileExecutor&) = delete;
  TileExecutor& operator=(const TileExecutor&) = delete;

  /// As model_runtime::Device::run. Returns the cycles that the machine counted, without host transfers.
  int64_t run(const model_runtime::Batch& batch);

 private:
  void write(program::TensorIndex tensor, std::span<const std::byte> bytes) {
    machine_.write(expander_.piecesOf(tensor), bytes);
  }
  std::vector<std::byte> read(program::TensorIndex tensor) const { return machine_.read(expander_.piecesOf(tensor)); }

  LinkedProgram linked_;
  Interceptor interceptor_;
  const program::TilePlan& plan_;
  sim::Chip chip_;
  sim::MemoryMap memory_;
  sim::Expander expander_;
  sim::TileMachine machine_;
};

}  // namespace poprt::device
