#include "runtime/simulator/memory_map.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "runtime/base/text.hpp"
#include "runtime/simulator/split_step.hpp"

namespace poprt::simulator {
namespace {

/// Throws unless they all lie on the chip.
int64_t countChunks(const Chip& chip, const TilePlan& plan, std::size_t tensor) {
  const TileMapping& mapping = plan.mappings[tensor];
  const int64_t chunks = mapping.chunks(plan.program.tensors[tensor].type);
  if (chunks >
      (mapping.firstTile < chip.computeTiles() ? chip.computeTiles() : chip.target.tiles - mapping.firstTile)) {
    fail("the tile plan puts a tensor on more tiles than there are");
  }
  return chunks;
}

void forEachChunk(const Chip& chip, const TilePlan& plan, std::size_t tensor, const auto& visit) {
  const TileMapping& mapping = plan.mappings[tensor];
  const TensorType& type = plan.program.tensors[tensor].type;
  const int64_t chunks = countChunks(chip, plan, tensor);
  for (int64_t chunk = 0, bytes = mapping.bytes(type); chunk < chunks; ++chunk)
    visit(tileOf(chip, mapping, chunk), bytes);
}

std::vector<std::string> describeTensors(const TilePlan& plan) {
  const Program& program = plan.program;
  std::vector<std::string> names(program.tensors.size(), "an input or output");
  for (const Step& step : program.steps) {
    for (const TensorIndex operand : step.operands) {
      if (program.tensors[operand].constant) names[operand] = "a constant of " + inQuotes(step.name);
    }
    names[step.result] = "the result of " + inQuotes(step.name);
  }
  return names;
}

}  // namespace

std::vector<Lifetime> lifetimesOf(const TilePlan& plan) {
  const Program& program = plan.program;
  std::vector<Lifetime> lifetimes(program.tensors.size());
  const auto use = [&](TensorIndex tensor, int64_t time) {
    if (program.tensors[tensor].constant) return;
    Lifetime& lifetime = lifetimes[plan.owners[tensor]];
    lifetime = {std::min(lifetime.first, time), std::max(lifetime.last, time)};
  };
  for (std::size_t index = 0; index < program.inputs.size(); ++index)
    use(program.inputs[index], plan.inputTimes[index]);
  for (std::size_t index = 0; index < program.outputs.size(); ++index)
    use(program.outputs[index], plan.outputTimes[index]);
  for (int64_t time = 0; const Step& step : program.steps) {
    for (const TensorIndex operand : step.operands) use(operand, time);
    for (int32_t guard = step.guard; guard != Guard::kNone; guard = program.guards[guard].parent)
      use(program.guards[guard].condition, time);
    use(step.result, time++);
  }

  // In a pipeline, all stages hand on their batches at once when all have finished. So what is sent waits until then,
  // and where it lands is never free for anything else.
  for (std::size_t model = 0; plan.options.enablePipelining && model < program.modelCount(); ++model) {
    const Range own = program.model(model).steps;
    for (int64_t step = own.begin; step < own.end; ++step) {
      if (plan.steps[step].purpose != Purpose::kTransfer) continue;
      use(program.steps[step].operands[0], own.end - 1);
      use(program.steps[step].result, own.begin);
      use(program.steps[step].result, own.end - 1);
    }
  }
  return lifetimes;
}

TileId tileOf(const Chip& chip, const TileMapping& mapping, int64_t chunk) {
  const int64_t tile = mapping.firstTile + chunk;
  return chip.firstTileOf(mapping.ipu) +
         static_cast<TileId>(mapping.firstTile < chip.computeTiles() && tile >= chip.computeTiles()
                                 ? tile - chip.computeTiles()
                                 : tile);
}

std::vector<int64_t> constantBytesOf(const Chip& chip, const TilePlan& plan) {
  std::vector<int64_t> held(chip.allTiles());
  for (std::size_t tensor = 0; tensor < plan.mappings.size(); ++tensor) {
    if (!plan.program.tensors[tensor].constant) continue;
    forEachChunk(chip, plan, tensor, [&](TileId tile, int64_t bytes) { held[tile] += bytes; });
  }
  return held;
}

MemoryMap::MemoryMap(const Chip& chip, const TilePlan& plan)
    : chip_(chip),
      plan_(plan),
      tileBytes_(chip.allTiles()),
      codeBytes_(chip.options.numIpus, chip.target.baseBytes),
      constantAddresses_(plan.mappings.size()),
      usage_(plan.steps.size()) {
  // A tensor that lives in another's memory adds nothing below, but steps read it through its own mapping.
  for (std::size_t tensor = 0; tensor < plan.mappings.size(); ++tensor) countChunks(chip, plan, tensor);
  addSteps();
  addActivations();
  addConstants();
  for (int64_t tile = 0; tile < chip.allTiles(); ++tile) tileBytes_[tile] += chip.codeBytesOf(tile, codeBytes_);
}

void MemoryMap::addSteps() {
  std::set<std::pair<int64_t, std::string>> exchanges;  // Each with its IPU.
  std::set<std::pair<int64_t, std::size_t>> kinds;
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    const SplitStep step(chip_, plan_, index);
    const StepPlan& planned = plan_.steps[index];
    const int64_t ipu = plan_.ipuOf(index);
    const int64_t tiles = step.tileCount(planned.split);
    if (tiles < 1 || tiles > chip_.computeTiles()) fail("the tile plan splits a step over more tiles than there are");
    const int64_t scratch = step.scratchBytes(planned.split);
    for (int64_t tile = 0; scratch > 0 && tile < tiles; ++tile)
      reach(chip_.firstTileOf(ipu) + tile, planned.scratchOffset + scratch);
    usage_[index].temporaries = tiles * scratch;

    const bool isNew = exchanges.emplace(ipu, step.signature() + toString(planned.split.perTile)).second;
    if (isNew || !(planned.reusesCode || chip_.options.equalStepsShareCode))
      codeBytes_[ipu] += step.exchangeCodeBytes(planned.split);
    if (!planned.reusesCode) codeBytes_[ipu] += chip_.target.stepBytes;
    if (kinds.emplace(ipu, step.step.primitive.index()).second) codeBytes_[ipu] += chip_.target.vertexCodeBytes;
  }
}

void MemoryMap::addActivations() {
  const std::vector<Tensor>& tensors = plan_.program.tensors;
  const std::vector<Lifetime> lifetimes = lifetimesOf(plan_);
  std::vector changes(chip_.options.numIpus, std::vector<int64_t>(plan_.steps.size() + 2));
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    const auto [first, last] = lifetimes[tensor];
    if (last < first) continue;
    forEachChunk(chip_, plan_, tensor,
                 [&](TileId tile, int64_t bytes) { reach(tile, tensors[tensor].offset + bytes); });
    // A result that is written over its operand takes no memory of its own during its step.
    const Step* maker = first < std::ssize(plan_.steps) ? &plan_.program.steps[first] : nullptr;
    const bool overwrites =
        maker != nullptr && maker->result == tensor && std::ranges::any_of(maker->operands, [&](TensorIndex operand) {
          return !tensors[operand].constant && tensors[operand].offset == tensors[tensor].offset &&
                 plan_.mappings[operand] == plan_.mappings[tensor];
        });
    std::vector<int64_t>& change = changes[plan_.mappings[tensor].ipu];
    change[first + (overwrites ? 1 : 0)] += tensors[tensor].type.bytes();
    change[last + 1] -= tensors[tensor].type.bytes();
  }
  for (std::vector<int64_t>& change : changes) std::partial_sum(change.begin(), change.end(), change.begin());
  for (std::size_t step = 0; step < usage_.size(); ++step) usage_[step].activations = changes[plan_.ipuOf(step)][step];
}

void MemoryMap::addConstants() {
  const std::vector<Tensor>& tensors = plan_.program.tensors;
  std::vector<int64_t> constants(chip_.options.numIpus);
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (!tensors[tensor].constant) continue;
    constants[plan_.mappings[tensor].ipu] += tensors[tensor].type.bytes();
    forEachChunk(chip_, plan_, tensor, [&](TileId tile, int64_t bytes) {
      constantAddresses_[tensor].push_back(std::exchange(tileBytes_[tile], tileBytes_[tile] + bytes));
    });
  }
  for (std::size_t step = 0; step < usage_.size(); ++step) usage_[step].constants = constants[plan_.ipuOf(step)];
}

int64_t MemoryMap::addressOf(TensorIndex tensor, int64_t chunk) const {
  const Tensor& described = plan_.program.tensors[tensor];
  return described.constant ? constantAddresses_[tensor][chunk] : described.offset;
}

TileId MemoryMap::fullestTile() const {
  return static_cast<TileId>(std::ranges::max_element(tileBytes_) - tileBytes_.begin());
}

std::string MemoryMap::describeOverflow() const {
  const TileId fullest = fullestTile();
  const std::vector<Tensor>& tensors = plan_.program.tensors;
  const std::vector<std::string> names = describeTensors(plan_);
  std::vector<std::pair<int64_t, std::size_t>> held;
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    forEachChunk(chip_, plan_, tensor, [&](TileId tile, int64_t bytes) {
      if (tile == fullest && plan_.owners[tensor] == tensor) held.emplace_back(-bytes, tensor);
    });
  }
  std::ranges::sort(held);
  held.resize(std::min<std::size_t>(held.size(), 3));
  const std::string largest = join(held, ", ", [&](const auto& entry) {
    return formatted("{} ({}, {} bytes here)", names[entry.second], toString(tensors[entry.second].type), -entry.first);
  });
  const std::string place = chip_.isIoTile(fullest)     ? " (an I/O tile)"
                            : chip_.options.numIpus > 1 ? formatted(" (on IPU {})", chip_.ipuOf(fullest))
                                                        : "";
  return formatted(
      "Out of memory on tile {}: {} bytes needed, {} available{}. Constants take {} and code {}. The largest tensors "
      "there are {}",
      fullest, tileBytes_[fullest], chip_.target.tileBytes, place, constantBytesOf(chip_, plan_)[fullest],
      chip_.codeBytesOf(fullest, codeBytes_), largest);
}

}  // namespace poprt::simulator
