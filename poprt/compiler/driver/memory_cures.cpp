#include "poprt/compiler/driver/memory_cures.hpp"

#include <bit>
#include <set>

#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/onnx/importer.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/poplar_memory.hpp"

namespace poprt::compiler::driver {
namespace {

/// Options that differ from a job's, and the flags that make the difference.
struct Change {
  CompilerOptions options;
  std::string flags;
};

/// Replaces the batch size in whichever options gave it. There are no flags if the model itself fixes it.
Change withBatch(const Job& job, int64_t before, int64_t after) {
  CompilerOptions options = job.options;
  std::set<std::string> flags;
  if (options.batchSize == before) flags.insert(formatted("--batch_size {}", options.batchSize = after));
  for (const auto& [name, declared] : onnx::declaredInputsOf(job.sources.front().model)) {
    if (declared && (declared->empty() || declared->front().size)) continue;
    const auto shape = options.inputShapes.find(name);
    if (shape != options.inputShapes.end() && !shape->second.empty() && shape->second.front() == before) {
      shape->second.front() = after;
      const std::string sizes = join(shape->second, ",", [](int64_t size) { return std::to_string(size); });
      flags.insert("--input_shape " + asShellWord(formatted("{}={}", name, sizes)));
    }
    const auto axis = declared ? options.dimensions.find(declared->front().name) : options.dimensions.end();
    if (axis != options.dimensions.end() && axis->second == before)
      flags.insert("--dim " + asShellWord(formatted("{}={}", axis->first, axis->second = after)));
  }
  return {options, join(flags, " ")};
}

bool helps(const Job& job, const Change& change) try {
  return fitsWithPoplar({.sources = job.sources, .options = change.options, .needsValues = false, .isRepeat = true});
} catch (const Error& error) {
  logging::debug("{} is no cure: {}", change.flags, error.what());
  return false;
}

/// Starts from the estimate, which holds for most models, and halves the batch until it fits.
std::optional<Change> smallerBatch(const Job& job, const TilePlan& plan, const simulator::PoplarMemory& memory) {
  const int64_t before = simulator::batchSizeOf(plan).value_or(1);
  if (before == 1) return std::nullopt;
  for (int64_t batch = memory.batchThatFits(before).value_or(1); batch >= 1; batch /= 2) {
    Change change = withBatch(job, before, batch);
    if (change.flags.empty()) break;
    if (helps(job, change)) return change;
  }
  return std::nullopt;
}

}  // namespace

ipu::MemoryCures findMemoryCures(const Job& job, const TilePlan& overflowing) {
  const simulator::Chip chip(overflowing);
  const simulator::MemoryMap memory(chip, overflowing);
  ipu::MemoryCures cures;
  if (const auto change = smallerBatch(job, overflowing, {chip, overflowing, memory})) cures = {{change->flags}, true};

  std::vector<Change> others;
  if (job.options.precision == "fp32") others.emplace_back(job.options, "--precision fp16").options.precision = "fp16";
  if (chip.isIoTile(memory.fullestTile())) {
    const int64_t bytes = memory.tileBytes()[memory.fullestTile()] * chip.options.numIOTiles;
    const auto enough = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceilDiv(bytes, chip.target.tileBytes)));
    const int64_t tiles = enough <= chip.target.tiles / 2 ? enough : 0;
    others.emplace_back(job.options, formatted("--compiler_options num_io_tiles={}", tiles)).options.numIOTiles = tiles;
  }
  for (const Change& change : others) {
    if (helps(job, change)) cures.flags.push_back(change.flags);
  }
  return cures;
}

}  // namespace poprt::compiler::driver
