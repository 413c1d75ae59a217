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
  double latency;    // Of a batch that finds the chip idle, from its launch until its outputs are on the host.
  double hostBytes;  // In and out.
};

BatchTime batchTimeOf(const Chip& chip, const TilePlan& plan, std::size_t model);

struct IoTileChoice {
  int64_t tiles;
  double seconds;  // For each batch.
};

/// The number of I/O tiles, perhaps none, that should be fastest. It judges by the `time` of a plan with `ioTiles` of
/// them, for a batch that is `batchScale` times as large.
IoTileChoice chooseIoTiles(const Target& target, const BatchTime& time, int64_t ioTiles, double batchScale = 1);

}  // namespace poprt::simulator
