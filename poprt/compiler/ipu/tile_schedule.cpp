#include "poprt/compiler/ipu/tile_schedule.hpp"

#include <algorithm>
#include <map>

#include "poprt/compiler/ipu/dependencies.hpp"
#include "poprt/compiler/ir/guards.hpp"

namespace poprt::compiler::ipu {

namespace {

TileMapping linearMapping(const TensorType& type, int64_t ipu, int64_t firstTile, int64_t tiles) {
  return {firstTile, std::max(kMappingGrain, roundUp(ceilDiv(type.count(), tiles), kMappingGrain)), ipu};
}

class Scheduler {
 public:
  Scheduler(const OutlinedGraph& outlined, const simulator::Chip& chip, bool staggersInputs, ConstantPool& constants,
            std::vector<int64_t>& constantCursors)
      : graph_(outlined.graph),
        code_(outlined.code),
        chip_(chip),
        staggersInputs_(staggersInputs),
        constants_(constants),
        origins_(graph_.nodes.size()),
        constantCursors_(constantCursors),
        inputCursors_(chip.options.numIpus) {}

  TilePlan schedule() && {
    const bool grouped = chip_.options.groupHostSync;
    std::multimap<Value, std::size_t> outputs;
    for (const Output& output : graph_.outputs) outputs.emplace(output.value, outputs.size());
    program_.outputs.resize(outputs.size());
    plan_.outputTimes.resize(outputs.size());
    std::vector<std::optional<Placement>> firstUses(graph_.nodes.size());
    forEachValue([&](Value value) {
      if (graph_[value].isInput()) inputPositions_.emplace(value, inputPositions_.size());
      if (graph_[value].primitive() == nullptr) return;
      stageIpus_[placementOf(value).stage] = placementOf(value).ipu;
      for (const Value operand : graph_[value].operands) {
        if (!firstUses[indexOf(operand)]) firstUses[indexOf(operand)] = placementOf(value);
      }
    });
    program_.inputs.resize(inputPositions_.size());
    plan_.inputTimes.resize(inputPositions_.size());
    const auto firstUseOf = [&](Value value) { return firstUses[indexOf(value)].value_or(Placement{stageIpus_[0]}); };

    // Ungrouped, an input arrives just before its first use, and an output leaves as soon as it is made.
    const std::vector<int> uses = countUses(graph_);
    for (const auto& [value, position] : inputPositions_) {
      if (grouped || uses[indexOf(value)] == 0) tensorAt(value, firstUseOf(value));
    }
    const auto sendFromOrigin = [&](std::size_t output) {
      const Value value = graph_.outputs[output].value;
      send(output, origins_[indexOf(value)] ? origins_[indexOf(value)]->place : firstUseOf(value));
    };
    forEachValue([&](Value value) {
      if (graph_[value].primitive() != nullptr) {
        // A step that is guarded by an input uses it.
        for (int32_t guard = guardOf(value); guard != Guard::kNone; guard = guards_.guards[guard].parent) {
          const auto condition = static_cast<Value>(guards_.guards[guard].condition);
          if (!origins_[indexOf(condition)]) tensorAt(condition, placementOf(value));
        }
        define(value);
      }
      for (auto [output, end] = outputs.equal_range(value); !grouped && output != end; ++output)
        sendFromOrigin(output->second);
    });
    for (std::size_t output = 0; grouped && output < outputs.size(); ++output) sendFromOrigin(output);
    if (grouped) {
      std::ranges::fill(plan_.inputTimes, 0);
      std::ranges::fill(plan_.outputTimes, std::ssize(program_.steps));
    }
    program_.guards = guards_.guards;
    for (Guard& guard : program_.guards) guard.condition = origins_[guard.condition]->tensor;
    return std::move(plan_);
  }

 private:
  /// Where a value first is.
  struct Origin {
    TensorIndex tensor;
    Placement place;
  };

  void forEachValue(const auto& visit) const {
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) visit(static_cast<Value>(index));
  }
  Placement placementOf(Value value) const { return graph_[value].placement.value_or(Placement()); }
  int32_t guardOf(Value value) const {
    return graph_[value].primitive() != nullptr ? guards_.ofValue[indexOf(value)] : Guard::kNone;
  }

  /// Each starts where the one before ended, so that small ones do not pile up on the first tiles.
  TileMapping nextMapping(const TensorType& type, int64_t ipu, std::vector<int64_t>& cursors) const {
    const TileMapping mapping = linearMapping(type, ipu, cursors[ipu], chip_.computeTiles());
    cursors[ipu] = (cursors[ipu] + mapping.chunks(type)) % chip_.computeTiles();
    return mapping;
  }
  bool hasIoTiles() const { return chip_.options.numIOTiles > 0; }
  TileMapping ioMapping(const TensorType& type, int64_t ipu) const {
    return linearMapping(type, ipu, chip_.computeTiles(), chip_.options.numIOTiles);
  }

  TensorIndex addTensor(Tensor tensor, TileMapping mapping) {
    program_.tensors.push_back(std::move(tensor));
    plan_.mappings.push_back(mapping);
    return plan_.owners.emplace_back(static_cast<TensorIndex>(plan_.owners.size()));
  }

  TensorIndex addStep(Step step, const TensorType& type, TileMapping mapping, StepPlan planned) {
    step.result = addTensor({type}, mapping);
    plan_.steps.push_back(std::move(planned));
    return program_.steps.emplace_back(std::move(step)).result;
  }

  TensorIndex copy(const std::string& name, TensorIndex tensor, TileMapping mapping, StepPlan planned,
                   int32_t guard = Guard::kNone) {
    const TensorType type = program_.tensors[tensor].type;
    if (type.count() == 0) return tensor;
    return addStep({.name = name, .primitive = Copy{View::whole(type.shape)}, .operands = {tensor}, .guard = guard},
                   type, mapping, std::move(planned));
  }

  TensorIndex receive(Value value, Placement place) {
    const Node& node = graph_[value];
    const std::size_t position = inputPositions_.at(value);
    const TileMapping usual = usualMapping(chip_, node.type, place.ipu);
    const TileMapping landing = hasIoTiles()      ? ioMapping(node.type, place.ipu)
                                : staggersInputs_ ? nextMapping(node.type, place.ipu, inputCursors_)
                                                  : usual;
    const TensorIndex tensor = program_.inputs[position] = addTensor({node.type}, landing);
    plan_.inputTimes[position] = std::ssize(program_.steps);
    if (!hasIoTiles() && chip_.options.rearrangeStreamsOnHost) return tensor;
    return copy(node.name, tensor, hasIoTiles() ? usual : landing, {.purpose = Purpose::kHost, .stage = place.stage});
  }

  void send(std::size_t position, Placement place) {
    const auto& [name, value] = graph_.outputs[position];
    TensorIndex tensor = tensorAt(value, place);
    const TensorType& type = graph_[value].type;
    if (hasIoTiles() || !chip_.options.rearrangeAnchorsOnHost) {
      tensor = copy(name, tensor, hasIoTiles() ? ioMapping(type, place.ipu) : usualMapping(chip_, type, place.ipu),
                    {.purpose = Purpose::kHost, .stage = place.stage});
    }
    program_.outputs[position] = tensor;
    plan_.outputTimes[position] = std::ssize(program_.steps);
  }

  /// Each IPU that needs a constant holds it.
  TensorIndex constantOn(Value value, int64_t ipu) {
    const Node& node = graph_[value];
    const auto [entry, isNew] = copies_.try_emplace({value, ipu});
    if (isNew) {
      const std::string blob = node.weight() != nullptr ? node.name : constants_.add(*node.constant());
      entry->second = addTensor({node.type, blob}, nextMapping(node.type, ipu, constantCursors_));
    }
    return entry->second;
  }

  TensorIndex transfer(Value value, TensorIndex tensor, Placement to) {
    const auto [entry, isNew] = copies_.try_emplace({value, chip_.options.enablePipelining ? to.stage : to.ipu});
    if (isNew) {
      entry->second = copy(graph_[value].name, tensor, usualMapping(chip_, graph_[value].type, to.ipu),
                           {.purpose = Purpose::kTransfer, .stage = to.stage}, guardOf(value));
    }
    return entry->second;
  }

  /// Inputs and constants come into being here.
  TensorIndex tensorAt(Value value, Placement place) {
    std::optional<Origin>& origin = origins_[indexOf(value)];
    if (!origin) origin = {graph_[value].isInput() ? receive(value, place) : constantOn(value, place.ipu), place};
    if (!isActivation(graph_[value])) return constantOn(value, place.ipu);
    if (!chip_.options.enablePipelining)
      return place == origin->place ? origin->tensor : transfer(value, origin->tensor, place);
    // A tensor stays with its batch, through every stage on the way.
    TensorIndex tensor = origin->tensor;
    for (int64_t stage = origin->place.stage + 1; stage <= place.stage; ++stage)
      tensor = transfer(value, tensor, {stageIpus_.at(stage), stage});
    return tensor;
  }

  void define(Value value) {
    const Node& node = graph_[value];
    const Placement place = placementOf(value);
    Step step{.name = node.name, .primitive = *node.primitive(), .guard = guardOf(value)};
    for (const Value operand : node.operands) step.operands.push_back(tensorAt(operand, place));
    if (isAlias(graph_, node)) {
      origins_[indexOf(value)] = {addTensor({node.type}, plan_.mappings[step.operands[0]]), place};
      plan_.owners.back() = plan_.owners[step.operands[0]];
      return;
    }
    const CodeUse use = code_[indexOf(value)];
    const StepPlan planned{.purpose = use == CodeUse::kCall ? Purpose::kCall : Purpose::kCompute,
                           .stage = place.stage,
                           .reusesCode = use == CodeUse::kReused};
    origins_[indexOf(value)] = {addStep(std::move(step), node.type, usualMapping(chip_, node.type, place.ipu), planned),
                                place};
  }

  const Graph& graph_;
  const std::vector<CodeUse>& code_;
  const Guards guards_ = findGuards(graph_);
  const simulator::Chip& chip_;
  bool staggersInputs_;
  ConstantPool& constants_;
  TilePlan plan_;
  Program& program_ = plan_.program;
  std::vector<std::optional<Origin>> origins_;               // For each value.
  std::map<std::pair<Value, int64_t>, TensorIndex> copies_;  // By IPU or, for a pipeline's activations, by stage.
  std::map<int64_t, int64_t> stageIpus_;
  std::map<Value, std::size_t> inputPositions_;
  // For each IPU. The first run on from one fused model to the next.
  std::vector<int64_t>& constantCursors_;
  std::vector<int64_t> inputCursors_;
};

}  // namespace

TileMapping usualMapping(const simulator::Chip& chip, const TensorType& type, int64_t ipu) {
  return linearMapping(type, ipu, 0, chip.computeTiles());
}

TilePlan scheduleForTiles(std::span<const OutlinedGraph> graphs, const simulator::Chip& chip, bool staggersInputs,
                          ConstantPool& constants) {
  TilePlan plan{.target = std::string(chip.target.name), .options = chip.options};
  std::vector<int64_t> cursors(chip.options.numIpus);
  for (const OutlinedGraph& graph : graphs)
    plan.append(Scheduler(graph, chip, staggersInputs, constants, cursors).schedule());
  return plan;
}

}  // namespace poprt::compiler::ipu
