#include "runtime/program/tile_plan.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/program/tiling.hpp"

namespace poprt::program {
namespace {

void expect(bool holds, std::string_view what) {
  if (!holds) fail("the tile plan has invalid {}", what);
}

bool isSize(int64_t value) { return value >= 0 && value <= kMaxElements; }

void verifyStep(const Program& program, const Step& step, const StepPlan& plan) {
  const std::vector<TensorType> operands = program.operandTypes(step);
  expect(step.result < program.tensors.size() && infer(step.primitive, operands) == program.tensors[step.result].type &&
             program.tensors[step.result].type.count() > 0,
         "results");
  const std::vector<Loop> loops = tilingOf(step.primitive, operands).loops;
  const auto& [perTile, perPass, looksUp] = plan.split;
  expect(plan.purpose <= Purpose::kCall && plan.stage >= 0 && plan.stage < kMaxStages, "steps");
  expect(!looksUp || (std::holds_alternative<Gather>(step.primitive) &&
                      std::ranges::equal(perPass, loops, {}, {}, &Loop::extent) &&
                      loops[0].extent * loops[2].extent <= kMaxLookups),
         "lookups");
  expect(perTile.size() == loops.size() && perPass.size() == loops.size() && isSize(plan.scratchOffset) &&
             std::ranges::all_of(std::array{plan.cycles.sync, plan.cycles.exchange, plan.cycles.compute},
                                 [](int64_t cycles) { return cycles >= 0 && cycles < kMaxElements << 6; }),
         "splits");
  for (std::size_t loop = 0; loop < loops.size(); ++loop) {
    expect(perPass[loop] >= 1 && perPass[loop] <= perTile[loop] &&
               perTile[loop] <= std::max<int64_t>(loops[loop].extent, 1) &&
               (loops[loop].role != Loop::Role::kDepth || perPass[loop] == perTile[loop]),
           "splits");
  }
}

}  // namespace

void TilePlan::append(TilePlan other) {
  const int64_t start = std::ssize(steps);
  const TensorIndex shift = program.append(std::move(other.program));
  mappings.insert(mappings.end(), other.mappings.begin(), other.mappings.end());
  std::ranges::move(other.steps, std::back_inserter(steps));
  for (const TensorIndex owner : other.owners) owners.push_back(owner + shift);
  for (const int64_t time : other.inputTimes) inputTimes.push_back(start + time);
  for (const int64_t time : other.outputTimes) outputTimes.push_back(start + time);
}

int64_t TilePlan::stageCount(std::size_t model) const {
  const Range own = program.model(model).steps;
  int64_t count = 1;
  for (const StepPlan& step : own.of(steps)) count = std::max(count, step.stage + 1);
  return count;
}

Cycles TilePlan::cycles(std::size_t model, const std::function<bool(std::size_t)>& counts) const {
  std::map<int32_t, Cycles, std::greater<>> under = {{Guard::kNone, {}}};  // Each guard after all those within it.
  const Range own = program.model(model).steps;
  for (int64_t step = own.begin; step < own.end; ++step) {
    if (!steps[step].servesHost() && (!counts || counts(step))) under[program.steps[step].guard] += steps[step].cycles;
  }
  std::map<std::pair<int32_t, TensorIndex>, Cycles> counted;  // Of a condition's two sides, the slower so far.
  for (const auto& [index, cycles] : under) {
    if (index == Guard::kNone) break;
    const Guard& guard = program.guards[index];
    Cycles& other = counted[{guard.parent, guard.condition}];
    if (cycles.total() <= other.total()) continue;
    under[guard.parent] += {cycles.sync - other.sync, cycles.exchange - other.exchange, cycles.compute - other.compute};
    other = cycles;
  }
  return under[Guard::kNone];
}

void verify(const TilePlan& plan) {
  const Program& program = plan.program;
  verifyStructure(program);
  const auto isTensor = [&](TensorIndex index) { return index < program.tensors.size(); };
  expect(plan.mappings.size() == program.tensors.size() && plan.owners.size() == program.tensors.size() &&
             plan.steps.size() == program.steps.size() && plan.inputTimes.size() == program.inputs.size() &&
             plan.outputTimes.size() == program.outputs.size(),
         "lists");
  expect(std::ranges::all_of(program.inputs, isTensor) && std::ranges::all_of(program.outputs, isTensor) &&
             std::ranges::all_of(plan.owners, isTensor),
         "references");
  for (std::size_t index = 0; index < program.modelCount(); ++index) {
    const ModelRanges model = program.model(index);
    const auto isTime = [&](int64_t time) { return time >= model.steps.begin && time <= model.steps.end; };
    expect(std::ranges::all_of(model.inputs.of(plan.inputTimes), isTime) &&
               std::ranges::all_of(model.outputs.of(plan.outputTimes), isTime),
           "times");
  }
  expect(plan.options.batchesPerStep >= 1 && plan.options.streamBufferingDepth >= 1 &&
             isSize(plan.options.numIOTiles) && plan.options.numIpus >= 1 && plan.options.numIpus <= kMaxIpus &&
             isSize(plan.options.batchSize) && plan.options.availableMemoryProportion >= 0 &&
             plan.options.availableMemoryProportion <= 1,
         "options");
  for (std::size_t index = 0; index < program.tensors.size(); ++index) {
    const TileMapping& mapping = plan.mappings[index];
    checkType(program.tensors[index].type);
    expect(isSize(mapping.firstTile) && mapping.perTile >= 1 && isSize(mapping.perTile) &&
               isSize(program.tensors[index].offset) && mapping.ipu >= 0 && mapping.ipu < plan.options.numIpus,
           "mappings");
  }
  for (std::size_t index = 0; index < program.steps.size(); ++index)
    verifyStep(program, program.steps[index], plan.steps[index]);
}

}  // namespace poprt::program
