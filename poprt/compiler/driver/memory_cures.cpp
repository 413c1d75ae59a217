#include "poprt/compiler/driver/memory_cures.hpp"

#include <bit>

#include "poprt/compiler/driver/batch_size.hpp"
#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/logging.hpp"
#include "runtime/simulator/poplar_memory.hpp"

namespace poprt::compiler::driver {
namespace {

bool helps(const Job& job, const ChangedOptions& change) try {
  return fitsWithPoplar({.sources = job.sources, .options = change.options, .needsValues = false, .isRepeat = true});
} catch (const Error& error) {
  logging::debug("{} is no cure: {}", change.flags, error.what());
  return false;
}

/// Starts from the estimate, which holds for most models, and halves the batch until it fits.
std::optional<ChangedOptions> smallerBatch(const Job& job, int64_t before, const simulator::PoplarMemory& memory) {
  if (before <= 1) return std::nullopt;
  for (int64_t batch = memory.batchThatFits(before).value_or(1); batch >= 1; batch /= 2) {
    ChangedOptions change = withBatch(job, before, batch);
    if (helps(job, change)) return change;
  }
  return std::nullopt;
}

}  // namespace

ipu::MemoryCures findMemoryCures(const Job& job, int64_t batchSize, const TilePlan& overflowing) {
  const simulator::Chip chip(overflowing);
  const simulator::MemoryMap memory(chip, overflowing);
  ipu::MemoryCures cures;
  if (const auto change = smallerBatch(job, batchSize, {chip, overflowing, memory})) cures = {{change->flags}, true};

  std::vector<ChangedOptions> others;
  if (job.options.precision == "fp32") others.emplace_back(job.options, "--precision fp16").options.precision = "fp16";
  if (chip.isIoTile(memory.fullestTile())) {
    const int64_t bytes = memory.tileBytes()[memory.fullestTile()] * chip.options.numIOTiles;
    const auto enough = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceilDiv(bytes, chip.target.tileBytes)));
    const int64_t tiles = enough <= chip.target.tiles / 2 ? enough : 0;
    others.emplace_back(job.options, formatted("--compiler_options num_io_tiles={}", tiles)).options.numIOTiles = tiles;
  }
  for (const ChangedOptions& change : others) {
    if (helps(job, change)) cures.flags.push_back(change.flags);
  }
  return cures;
}

}  // namespace poprt::compiler::driver
