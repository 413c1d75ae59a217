#pragma once

#include <functional>

#include "runtime/simulator/exchange_builder.hpp"
#include "runtime/simulator/memory_map.hpp"

namespace poprt::simulator {

using InstructionSink = std::function<void(TileInstruction)>;

/// Turns a plan's steps into tile programs, one step at a time.
class Expander {
 public:
  Expander(const Chip& chip, const TilePlan& plan, const MemoryMap& memory)
      : chip_(chip), plan_(plan), memory_(memory) {}

  /// What must run once, when the model is loaded.
  void prepare(const InstructionSink& sink) const;
  void expand(std::size_t step, const InstructionSink& sink) const;

  ChunkedArray chunksOf(TensorIndex tensor) const;
  Label labelOf(TensorIndex tensor) const;
  Pieces piecesOf(TensorIndex tensor) const;

 private:
  const Chip& chip_;
  const TilePlan& plan_;
  const MemoryMap& memory_;
};

}  // namespace poprt::simulator
