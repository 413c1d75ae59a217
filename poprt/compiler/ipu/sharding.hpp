// Shares a graph's steps among IPUs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"
#include "runtime/simulator/cycle_model.hpp"

namespace poprt::compiler::ipu {

/// Gives each primitive that has no placement that of its neighbours. Then puts the stages of a pipeline in order, and
/// numbers them from 0.
Graph settlePlacements(Graph graph);

/// Cuts a graph's order of steps into one run for each IPU.
class Partitioner {
 public:
  /// For each IPU that gets any steps, the first of them.
  using Starts = std::vector<std::size_t>;

  Partitioner(const Graph& graph, const simulator::Chip& chip);

  /// The cycles of each step. Only the two functions that weigh cycles need them.
  void setCycles(std::span<const int64_t> cycles);

  /// The least of a tile that the fullest IPU could do with, apart from temporaries.
  int64_t leastTileBytes(int64_t ipus) const;
  /// The fewest cycles on the slowest IPU, counting what it receives, within that much of a tile. It is at least
  /// leastTileBytes.
  Starts balance(int64_t ipus, int64_t tileBytes) const;
  Starts divide(std::span<const float> sharesOfCycles) const;

  Graph place(const Starts& starts, bool pipelined) const;

 private:
  std::optional<Starts> fill(int64_t ipus, int64_t tileBytes, std::optional<int64_t> cycles) const;
  int64_t cyclesToReceive(std::size_t step) const;

  const Graph& graph_;
  const simulator::Chip& chip_;
  std::vector<Value> steps_;
  std::vector<int64_t> cyclesBefore_;
  // For each node.
  std::vector<int64_t> crossingBytes_;
  std::vector<int64_t> liveTileBytes_;
};

}  // namespace poprt::compiler::ipu
