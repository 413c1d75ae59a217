#include "runtime/simulator/host_model.hpp"

#include <algorithm>

namespace poprt::simulator {
namespace {

/// `hostCopies` is how often the host goes over the data while the chip waits.
double transferSeconds(const Chip& chip, const Program& program, std::span<const TensorIndex> tensors, int hostCopies,
                       int64_t bufferedBatches) {
  double bytes = 0;
  for (const TensorIndex tensor : tensors) bytes += program.tensors[tensor].type.bytes();
  const double syncs = chip.options.groupHostSync ? std::min<std::size_t>(tensors.size(), 1) : tensors.size();
  const double syncSeconds = chip.target.hostSyncSeconds / 2 * (1 + 1.0 / bufferedBatches);
  return syncs * syncSeconds + bytes / chip.target.hostBytesPerSecond +
         hostCopies * bytes / chip.target.hostCopyBytesPerSecond;
}

double cyclesPerBatch(const TilePlan& plan, std::size_t model) {
  const PlanOptions& options = plan.options;
  if (!options.enablePipelining) return static_cast<double>(plan.cycles(model).total());
  const int64_t stages = plan.stageCount(model);
  int64_t beat = 0;
  for (int64_t ipu = 0; ipu < options.numIpus; ++ipu)
    beat = std::max(beat, plan.cycles(model, [&](std::size_t step) { return plan.ipuOf(step) == ipu; }).total());
  // The last of a step's batches leaves the pipeline stages - 1 beats after it has entered.
  return static_cast<double>(beat) * (1 + static_cast<double>(stages - 1) / options.batchesPerStep);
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
                 .launch = chip.target.launchSeconds / options.batchesPerStep};
  for (const StepPlan& step : steps.of(plan.steps))
    time.staging += step.servesHost() ? step.cycles.total() / chip.target.clockHz : 0;

  const double transfers = time.input + time.output;
  time.total = time.launch + time.staging +
               (options.numIOTiles > 0 ? std::max(time.compute, transfers) : time.compute + transfers);
  return time;
}

}  // namespace poprt::simulator
