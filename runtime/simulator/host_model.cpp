#include "runtime/simulator/host_model.hpp"

#include <algorithm>

namespace poprt::simulator {
namespace {

double bytesOfAll(const Program& program, std::span<const TensorIndex> tensors) {
  double bytes = 0;
  for (const TensorIndex tensor : tensors) bytes += program.tensors[tensor].type.bytes();
  return bytes;
}

/// `hostCopies` is how often the host goes over the data while the chip waits.
double transferSeconds(const Chip& chip, const Program& program, std::span<const TensorIndex> tensors, int hostCopies,
                       int64_t bufferedBatches) {
  const double bytes = bytesOfAll(program, tensors);
  const double syncs = chip.options.groupHostSync ? std::min<std::size_t>(tensors.size(), 1) : tensors.size();
  const double syncSeconds = chip.fitted.hostSyncSeconds / 2 * (1 + 1.0 / bufferedBatches);
  return syncs * syncSeconds + bytes / chip.target.hostBytesPerSecond +
         hostCopies * bytes / chip.target.hostCopyBytesPerSecond;
}

/// The cycles of the busiest IPU, after which all stages of a pipeline hand on their batches.
double beatOf(const TilePlan& plan, std::size_t model) {
  int64_t beat = 0;
  for (int64_t ipu = 0; ipu < plan.options.numIpus; ++ipu)
    beat = std::max(beat, plan.cycles(model, [&](std::size_t step) { return plan.ipuOf(step) == ipu; }).total());
  return static_cast<double>(beat);
}

double cyclesPerBatch(const TilePlan& plan, std::size_t model) {
  if (!plan.options.enablePipelining) return static_cast<double>(plan.cycles(model).total());
  // The last of a step's batches leaves the pipeline stages - 1 beats after it has entered.
  return beatOf(plan, model) * (1 + static_cast<double>(plan.stageCount(model) - 1) / plan.options.batchesPerStep);
}

}  // namespace

BatchTime batchTimeOf(const Chip& chip, const TilePlan& plan, std::size_t model) {
  const auto [steps, inputs, outputs, index] = plan.program.model(model);
  const PlanOptions& options = chip.options;
  const Program& program = plan.program;
  // Without prefetching, the host starts on an input only when the chip asks for it.
  const bool prefetch = options.enablePrefetchDatastreams;
  BatchTime time{.compute = cyclesPerBatch(plan, model) / chip.target.clockHz,
                 .staging = 0,
                 .input = transferSeconds(chip, program, inputs.of(program.inputs),
                                          (options.rearrangeStreamsOnHost ? 1 : 0) + (prefetch ? 0 : 1),
                                          prefetch ? options.streamBufferingDepth : 1),
                 .output = transferSeconds(chip, program, outputs.of(program.outputs),
                                           options.rearrangeAnchorsOnHost ? 1 : 0, options.streamBufferingDepth),
                 .launch = chip.fitted.launchSeconds / options.batchesPerStep};
  for (const StepPlan& step : steps.of(plan.steps))
    time.staging += step.servesHost() ? step.cycles.total() / chip.target.clockHz : 0;

  const double transfers = time.input + time.output;
  time.total = time.launch + time.staging +
               (options.numIOTiles > 0 ? std::max(time.compute, transfers) : time.compute + transfers);
  // In a pipeline, each stage takes as long as the busiest IPU.
  const double onChip =
      options.enablePipelining ? beatOf(plan, model) * plan.stageCount(model) / chip.target.clockHz : time.compute;
  time.latency = chip.fitted.launchSeconds + time.staging + onChip + transfers;
  time.hostBytes = bytesOfAll(program, inputs.of(program.inputs)) + bytesOfAll(program, outputs.of(program.outputs));
  return time;
}

IoTileChoice chooseIoTiles(const Target& target, const BatchTime& time, int64_t ioTiles, double batchScale) {
  constexpr double kMostOfTile = 0.9;
  constexpr double kLeastGain = 1.02;  // For taking further tiles from compute.
  const double transfers = batchScale * (time.input + time.output);
  const double onAllTiles = batchScale * time.compute * (target.tiles - ioTiles) / target.tiles;
  IoTileChoice best{0, time.launch + onAllTiles + transfers};
  for (const int64_t tiles : {32, 64, 128, 256, 512}) {
    const double bytesEach = batchScale * time.hostBytes / tiles;
    const double staging = bytesEach / target.exchangeWordBytes / target.clockHz;
    const double seconds =
        time.launch + staging + std::max(onAllTiles * target.tiles / (target.tiles - tiles), transfers);
    if (bytesEach <= kMostOfTile * target.tileBytes && kLeastGain * seconds < best.seconds) best = {tiles, seconds};
  }
  return best;
}

}  // namespace poprt::simulator
