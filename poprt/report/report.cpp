#include "poprt/report/report.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/ipu/split_step.hpp"

namespace poprt::report {

int64_t Report::maxTileBytes() const { return std::ranges::max(tileBytes); }

double Report::meanTileBytes() const {
  return std::reduce(tileBytes.begin(), tileBytes.end(), 0.0) / std::ssize(tileBytes);
}

Report makeReport(const std::string& model, const program::Program& program) {
  if (!program.tilePlan) fail("the cpu target has no tile plan to report; compile with --ipu_version ipu21 or ipu2");
  const program::TilePlan& plan = *program.tilePlan;
  const ipu::Chip chip(plan);
  const ipu::MemoryMap memory(chip, plan);
  std::vector<FusedModelReport> models;
  while (models.size() < plan.program.modelCount())
    models.push_back({plan.cycles(models.size()), batchTimeOf(chip, plan, models.size())});
  Report report{.model = model,
                .target = &chip.target,
                .ioTiles = plan.options.numIOTiles,
                .cycles = std::ranges::max(models, {}, [](const auto& each) { return each.cycles.total(); }).cycles,
                .time = std::ranges::max(models, {}, [](const auto& each) { return each.time.total; }).time,
                .fits = memory.fits(),
                .tileBytes = memory.tileBytes(),
                .codeBytes = memory.codeBytes()};

  if (models.size() > 1) report.fusedModels = models;

  int64_t mostTensorBytes = 0;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const ipu::MemoryMap::Usage& usage = memory.usageByStep()[index];
    mostTensorBytes = std::max(mostTensorBytes, usage.constants + usage.activations);
    const auto& [split, scratchOffset, servesHost, cycles] = plan.steps[index];
    if (servesHost) continue;
    const ipu::SplitStep step(chip, plan, index);
    report.steps.push_back({step.step.name, std::string(nameOf(step.step.primitive)), toString(step.result),
                            step.tileCount(split), step.passCount(split), cycles, usage, step.scratchBytes(split)});
  }

  if (!report.fits) {
    report.warnings.push_back(memory.describeOverflow());
  } else if (const int64_t each = mostTensorBytes / chip.computeTiles(); each >= chip.target.cautionBytes) {
    report.warnings.push_back(formatted(
        "Graphcore's compiler may not fit this model. Its tensors take {} bytes of each tile at their peak, and on the "
        "real chip some models with {} or more have run out of memory",
        each, chip.target.cautionBytes));
  }
  return report;
}

}  // namespace poprt::report
