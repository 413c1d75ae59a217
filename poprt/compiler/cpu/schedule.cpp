#include "poprt/compiler/cpu/schedule.hpp"

#include "poprt/compiler/ir/arena.hpp"
#include "poprt/compiler/ir/guards.hpp"

namespace poprt::compiler::cpu {
namespace {

TensorIndex tensorOf(Value value) { return static_cast<TensorIndex>(value); }

/// Chains steps where what lies between them would not stay in the cache.
void markChains(const Graph& graph, Program& program) {
  constexpr int64_t kLeastImageBytes = int64_t{512} * 1024;
  constexpr int64_t kMostWeightBytes = int64_t{128} * 1024;  // Each strip reads them again.
  constexpr int64_t kFewChannels = 8;  // Wide windows over more are left to Winograd's kernel, which needs many rows.
  constexpr int kMostSteps = 8;
  const auto gains = [&](const Step& step) {
    const auto* convolution = std::get_if<Convolution>(&step.primitive);
    if (convolution == nullptr) return true;
    const int64_t channels = program.tensors[step.operands[0]].type.dim(-1) / convolution->groups;
    return program.tensors[step.operands[1]].type.bytes() <= kMostWeightBytes &&
           (product(convolution->window.size) == 1 || channels <= kFewChannels);
  };
  const std::vector<int> uses = countUses(graph);
  int length = 1;
  for (std::size_t index = 1; index < program.steps.size(); ++index) {
    Step& step = program.steps[index - 1];
    const Step& next = program.steps[index];
    const TensorType& between = program.tensors[step.result].type;
    step.feedsNext = length < kMostSteps && uses[step.result] == 1 && canChain(program, step, next) && gains(step) &&
                     gains(next) && between.bytes() / between.dim(0) >= kLeastImageBytes;
    length = step.feedsNext ? length + 1 : 1;
  }
}

/// Gives each tensor of the program, one for each node, its offset. Returns the arena's size.
int64_t placeActivations(const Graph& graph, Program& program) {
  std::vector<Tensor>& tensors = program.tensors;
  std::vector<bool> feedsNext(tensors.size());
  for (const Step& step : program.steps) feedsNext[step.result] = step.feedsNext;
  // A reshape lives in its operand's memory, so its readers keep that alive. Outputs are read after the last step.
  std::vector<std::size_t> owner(graph.nodes.size());
  std::vector<int> readersLeft(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    owner[index] = node.as<Reshape>() != nullptr ? owner[indexOf(node.operands[0])] : index;
    for (const Value operand : node.operands) ++readersLeft[owner[indexOf(operand)]];
  }
  for (const Output& output : graph.outputs) ++readersLeft[owner[indexOf(output.value)]];

  ArenaPlanner arena(kArenaAlignment);
  std::vector<std::size_t> dead;  // Within a chain, these wait for its end.
  bool inChain = false;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].isInput()) tensors[index].offset = arena.allocate(tensors[index].type.bytes());
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.primitive() == nullptr || tensors[index].constant) continue;
    tensors[index].offset = owner[index] == index ? arena.allocate(node.type.bytes()) : tensors[owner[index]].offset;
    for (const Value operand : node.operands) {
      const std::size_t buffer = owner[indexOf(operand)];
      if (--readersLeft[buffer] == 0 && !tensors[buffer].constant) dead.push_back(buffer);
    }
    if (owner[index] == index) inChain = feedsNext[index];
    if (inChain) continue;
    for (const std::size_t buffer : std::exchange(dead, {}))
      arena.release(tensors[buffer].offset, tensors[buffer].type.bytes());
  }
  return arena.peak();
}

/// In a pack, tokens or requests are always the first axis. A lookup along that axis takes its own from the indices.
void markExtents(const Graph& graph, std::vector<Tensor>& tensors) {
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    Tensor& tensor = tensors[index];
    if (const auto* input = std::get_if<Input>(&node.definition); input != nullptr && input->extent != Extent::kFixed) {
      tensor.extent = input->extent;
      tensor.rowsEach = 1;
    }
    const bool looksUp = node.as<Gather>() != nullptr && node.as<Gather>()->axis == 0;
    for (const Value operand : std::span(node.operands).subspan(looksUp ? 1 : 0)) {
      const Tensor& source = tensors[indexOf(operand)];
      if (source.extent == Extent::kFixed) continue;
      const int64_t most = source.type.dim(0) / source.rowsEach;
      if (node.type.rank() == 0 || node.type.dim(0) % most != 0)
        fail("node '{}' loses the axis of the pack", node.name);
      tensor.extent = source.extent;
      tensor.rowsEach = node.type.dim(0) / most;
      break;
    }
  }
}

}  // namespace

Program schedule(const Graph& graph, ConstantPool& constants) {
  const std::vector<bool> known = findKnownOnLoading(graph);
  const auto [guards, guardOf] = findGuards(graph);
  Program program{.guards = guards};
  for (const Node& node : graph.nodes) {
    const auto index = static_cast<TensorIndex>(program.tensors.size());
    Tensor& tensor = program.tensors.emplace_back(node.type);
    if (node.isInput()) {
      program.inputs.push_back(index);
    } else if (const Constant* constant = node.constant()) {
      tensor.constant = constants.add(*constant);
    } else if (node.weight() != nullptr) {
      tensor.constant = node.name;
    } else if (known[index] || node.as<Reshape>() == nullptr) {
      Step step{.name = node.name, .primitive = *node.primitive(), .result = index, .guard = guardOf[index]};
      for (const Value operand : node.operands) step.operands.push_back(tensorOf(operand));
      if (known[index]) tensor.constant = "";
      (known[index] ? program.derivations : program.steps).push_back(std::move(step));
    }
  }
  for (const Output& output : graph.outputs) program.outputs.push_back(tensorOf(output.value));
  markExtents(graph, program.tensors);
  markChains(graph, program);
  program.arenaBytes = placeActivations(graph, program);
  verify(program);
  return program;
}

}  // namespace poprt::compiler::cpu
