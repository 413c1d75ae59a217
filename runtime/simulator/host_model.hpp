// The time that a batch spends crossing between the host and the chip.
#pragma once

#include "runtime/simulator/cycle_model.hpp"

namespace poprt::simulator {

/// Simulated seconds for each batch, in a steady stream of them.
struct BatchTime {
  double compute;  // In a pipeline, that of the busiest IPU, with a share of filling and draining.
  double staging;  // The chip moves inputs and outputs between where they land and where steps use them.
  double input;
  double output;
  double launch;
  double total;  // With I/O tiles, the transfers of neighbouring batches overlap the compute, and this is not the sum.
};

BatchTime batchTimeOf(const Chip& chip, const TilePlan& plan, std::size_t model);

}  // namespace poprt::simulator
