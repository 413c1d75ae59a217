#include "poprt/compiler/plan/tile_schedule.hpp"

#include <algorithm>
#include <map>

#include "poprt/compiler/plan/guards.hpp"

namespace poprt::compiler {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, const ipu::Chip& chip, bool spreadsInputs, ConstantPool& constants,
            int64_t& constantCursor)
      : graph_(graph),
        chip_(chip),
        spreadsInputs_(spreadsInputs),
        constants_(constants),
        tensors_(graph.nodes.size()),
        constantCursor_(constantCursor) {}

  TilePlan schedule() && {
    const bool grouped = chip_.options.groupHostSync;
    std::multimap<Value, std::size_t> outputs;
    for (const Output& output : graph_.outputs) outputs.emplace(output.value, outputs.size());
    program_.outputs.resize(outputs.size());
    plan_.outputTimes.resize(outputs.size());
    forEachValue([&](Value value) {
      if (graph_[value].isInput()) inputPositions_.emplace(value, inputPositions_.size());
    });
    program_.inputs.resize(inputPositions_.size());
    plan_.inputTimes.resize(inputPositions_.size());

    // Ungrouped, an input arrives just before its first use, and an output leaves as soon as it is made.
    const std::vector<int> uses = countUses(graph_);
    for (const auto& [value, position] : inputPositions_) {
      if (grouped || uses[indexOf(value)] == 0) tensorOf(value);
    }
    forEachValue([&](Value value) {
      if (graph_[value].primitive() != nullptr) define(value);
      for (auto [output, end] = outputs.equal_range(value); !grouped && output != end; ++output) send(output->second);
    });
    for (std::size_t output = 0; grouped && output < outputs.size(); ++output) send(output);
    if (grouped) {
      std::ranges::fill(plan_.inputTimes, 0);
      std::ranges::fill(plan_.outputTimes, std::ssize(program_.steps));
    }
    program_.guards = guards_.guards;
    for (Guard& guard : program_.guards) guard.condition = *tensors_[guard.condition];
    return std::move(plan_);
  }

 private:
  void forEachValue(const auto& visit) const {
    for (std::size_t index = 0; index < graph_.nodes.size(); ++index) visit(static_cast<Value>(index));
  }

  static Home spreadOver(const TensorType& type, int64_t firstTile, int64_t tiles) {
    return {firstTile, std::max(kHomeGrain, roundUp(ceilDiv(type.count(), tiles), kHomeGrain))};
  }

  /// Activations of one size all have the same home, so an elementwise step on them needs no exchange.
  Home usualHome(const TensorType& type) const { return spreadOver(type, 0, chip_.computeTiles()); }

  /// Each starts where the one before ended, so that small ones do not pile up on the first tiles.
  Home nextHome(const TensorType& type, int64_t& cursor) const {
    const Home home = spreadOver(type, cursor, chip_.computeTiles());
    cursor = (cursor + home.chunks(type)) % chip_.computeTiles();
    return home;
  }

  bool hasIoTiles() const { return chip_.options.numIOTiles > 0; }
  Home ioHome(const TensorType& type) const { return spreadOver(type, chip_.computeTiles(), chip_.options.numIOTiles); }

  TensorIndex addTensor(Tensor tensor, Home home) {
    program_.tensors.push_back(std::move(tensor));
    plan_.homes.push_back(home);
    return plan_.owners.emplace_back(static_cast<TensorIndex>(plan_.owners.size()));
  }

  TensorIndex addStep(Step step, const TensorType& type, Home home, bool servesHost) {
    step.result = addTensor({type}, home);
    plan_.steps.push_back({.servesHost = servesHost});
    return program_.steps.emplace_back(std::move(step)).result;
  }

  /// Moves a tensor between its home and where the host meets it.
  TensorIndex stage(const std::string& name, TensorIndex tensor, Home home) {
    const TensorType type = program_.tensors[tensor].type;
    return type.count() == 0 ? tensor : addStep({name, Copy{View::whole(type.shape)}, {tensor}}, type, home, true);
  }

  TensorIndex receive(Value value) {
    const Node& node = graph_[value];
    const std::size_t position = inputPositions_.at(value);
    const Home landing = hasIoTiles()     ? ioHome(node.type)
                         : spreadsInputs_ ? nextHome(node.type, inputCursor_)
                                          : usualHome(node.type);
    const TensorIndex tensor = program_.inputs[position] = addTensor({node.type}, landing);
    plan_.inputTimes[position] = std::ssize(program_.steps);
    if (!hasIoTiles() && chip_.options.rearrangeStreamsOnHost) return tensor;
    return stage(node.name, tensor, spreadsInputs_ && !hasIoTiles() ? landing : usualHome(node.type));
  }

  void send(std::size_t position) {
    const auto& [name, value] = graph_.outputs[position];
    TensorIndex tensor = tensorOf(value);
    const TensorType& type = graph_[value].type;
    if (hasIoTiles() || !chip_.options.rearrangeAnchorsOnHost)
      tensor = stage(name, tensor, hasIoTiles() ? ioHome(type) : usualHome(type));
    program_.outputs[position] = tensor;
    plan_.outputTimes[position] = std::ssize(program_.steps);
  }

  /// Inputs and constants come into being here.
  TensorIndex tensorOf(Value value) {
    std::optional<TensorIndex>& tensor = tensors_[indexOf(value)];
    const Node& node = graph_[value];
    if (!tensor && node.isInput()) tensor = receive(value);
    if (!tensor) {
      const std::string blob = node.weight() != nullptr ? node.name : constants_.addPlainOrPacked(*node.constant());
      tensor = addTensor({node.type, blob}, nextHome(node.type, constantCursor_));
    }
    return *tensor;
  }

  void define(Value value) {
    const Node& node = graph_[value];
    Step step{.name = node.name, .primitive = *node.primitive(), .guard = guards_.ofValue[indexOf(value)]};
    // An input arrives at its first use, and a step that is guarded by one uses it.
    for (int32_t guard = step.guard; guard != Guard::kNone; guard = guards_.guards[guard].parent)
      tensorOf(static_cast<Value>(guards_.guards[guard].condition));
    for (const Value operand : node.operands) step.operands.push_back(tensorOf(operand));
    if (node.as<Reshape>() == nullptr || program_.tensors[step.operands[0]].constant) {
      tensors_[indexOf(value)] = addStep(std::move(step), node.type, usualHome(node.type), false);
      return;
    }
    tensors_[indexOf(value)] = addTensor({node.type}, plan_.homes[step.operands[0]]);
    plan_.owners.back() = plan_.owners[step.operands[0]];
  }

  const Graph& graph_;
  const Guards guards_ = findGuards(graph_);
  const ipu::Chip& chip_;
  bool spreadsInputs_;
  ConstantPool& constants_;
  TilePlan plan_;
  Program& program_ = plan_.program;
  std::vector<std::optional<TensorIndex>> tensors_;  // For each value.
  std::map<Value, std::size_t> inputPositions_;
  int64_t& constantCursor_;  // Runs on from one fused model to the next.
  int64_t inputCursor_ = 0;
};

}  // namespace

TilePlan scheduleForTiles(std::span<const Graph> graphs, const ipu::Chip& chip, bool spreadsInputs,
                          ConstantPool& constants) {
  TilePlan plan{.target = std::string(chip.target.name), .options = chip.options};
  for (int64_t cursor = 0; const Graph& graph : graphs)
    plan.append(Scheduler(graph, chip, spreadsInputs, constants, cursor).schedule());
  return plan;
}

}  // namespace poprt::compiler
