#include "poprt/report/report.hpp"

#include <algorithm>
#include <numeric>

#include "poprt/report/advice.hpp"
#include "poprt/report/unchecked.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/split_step.hpp"

namespace poprt::report {

namespace {

using program::Purpose;

std::string primitiveOf(const program::Step& step, Purpose purpose) {
  if (purpose == Purpose::kTransfer) return "transfer";
  return purpose == Purpose::kCall ? "call_copy" : std::string(nameOf(step.primitive));
}

std::string methodOf(const program::Step& step, const program::Split& split) {
  if (!std::holds_alternative<program::Gather>(step.primitive)) return "";
  return split.looksUp ? "lookup" : "search";
}

void addIpusAndStages(const program::TilePlan& plan, const simulator::MemoryMap& memory, std::size_t model,
                      Report& report) {
  for (int64_t ipu = 0; ipu < plan.options.numIpus; ++ipu) {
    const auto own = std::span(memory.tileBytes()).subspan(ipu * report.target->tiles, report.target->tiles);
    report.ipus.push_back({std::ranges::max(own), memory.codeBytes()[ipu],
                           plan.cycles(model, [&](std::size_t step) { return plan.ipuOf(step) == ipu; }).total()});
  }
  report.stages.resize(plan.options.enablePipelining ? plan.stageCount(model) : 0);
  const program::Range steps = plan.program.model(model).steps;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (const program::TensorIndex operand : plan.program.steps[step].operands) {
      if (plan.mappings[operand].ipu != plan.ipuOf(step))
        report.ipus[plan.ipuOf(step)].linkBytes += plan.program.tensors[operand].type.bytes();
    }
    if (plan.options.enablePipelining) report.stages[plan.steps[step].stage].ipu = plan.ipuOf(step);
  }
  for (int64_t stage = 0; stage < std::ssize(report.stages); ++stage) {
    report.stages[stage].cycles =
        plan.cycles(model, [&](std::size_t step) { return plan.steps[step].stage == stage; }).total();
  }
}

}  // namespace

int64_t Report::maxTileBytes() const { return std::ranges::max(tileBytes); }

double Report::margin() const {
  const double own = 1 - static_cast<double>(maxTileBytes()) / static_cast<double>(target->tileBytes);
  return fits ? poplar.margin(*target) : std::min(own, poplar.margin(*target));
}

double Report::meanTileBytes() const {
  return std::reduce(tileBytes.begin(), tileBytes.end(), 0.0) / std::ssize(tileBytes);
}

Report makeReport(const std::string& model, const program::Program& program) {
  if (!program.whyNoTilePlan.empty())
    fail("the model has no plan for ipu21, and runs on the CPU alone. {}", program.whyNoTilePlan);
  if (!program.tilePlan) fail("the cpu target has no tile plan to report; compile with --ipu_version ipu21 or ipu2");
  const program::TilePlan& plan = *program.tilePlan;
  const simulator::Chip chip(plan);
  const simulator::MemoryMap memory(chip, plan);
  std::vector<FusedModelReport> models;
  while (models.size() < plan.program.modelCount())
    models.push_back({plan.cycles(models.size()), batchTimeOf(chip, plan, models.size())});
  const auto slowest = std::ranges::max_element(models, {}, [](const auto& each) { return each.cycles.total(); });
  Report report{.model = model,
                .target = &chip.target,
                .ioTiles = plan.options.numIOTiles,
                .cycles = slowest->cycles,
                .time = std::ranges::max(models, {}, [](const auto& each) { return each.time.total; }).time,
                .fits = memory.fits(),
                .tileBytes = memory.tileBytes(),
                .codeBytes = std::ranges::max(memory.codeBytes())};
  addIpusAndStages(plan, memory, slowest - models.begin(), report);

  if (models.size() > 1) report.fusedModels = models;

  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const simulator::MemoryMap::Usage& usage = memory.usageByStep()[index];
    const program::StepPlan& planned = plan.steps[index];
    if (planned.servesHost()) continue;
    const program::Split& split = planned.split;
    const simulator::SplitStep step(chip, plan, index);
    report.steps.push_back({step.step.name, primitiveOf(step.step, planned.purpose), toString(step.result),
                            step.tileCount(split), step.passCount(split), planned.cycles, usage,
                            step.scratchBytes(split), plan.ipuOf(index), planned.stage, methodOf(step.step, split)});
  }

  const simulator::PoplarMemory poplar(chip, plan, memory);
  report.batchSize = simulator::batchSizeOf(plan);
  report.poplar = poplar.peak();
  if (report.fits && report.margin() < simulator::kSafeMargin) report.proportionThatFits = poplar.proportionThatFits();
  if (!report.fitsWithPoplar()) report.memoryCure = cureForMemory(plan, poplar, report);
  report.losses = findLosses(chip, plan, slowest - models.begin(), report);
  report.unchecked = findUnchecked(chip, plan);
  report.fitted = chip.fitted;

  if (!report.fits) report.warnings.push_back(memory.describeOverflow());
  if (report.unchecked.share > 0.5) {
    report.warnings.push_back(
        formatted("{:.0f}% of the cycles lie in operations that no measurement of a chip has checked ({}), so the "
                  "times may be far off",
                  100 * report.unchecked.share, join(report.unchecked.operations, ", ")));
  }
  return report;
}

}  // namespace poprt::report
