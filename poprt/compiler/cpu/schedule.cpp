#include "poprt/compiler/cpu/schedule.hpp"

#include "poprt/compiler/ir/guards.hpp"
#include "runtime/program/attributes.hpp"

namespace poprt::compiler::cpu {
namespace {

TensorIndex tensorOf(Value value) { return static_cast<TensorIndex>(value); }

/// Replaces each open size with a register of the size program that this writes.
void writeSizeProgram(const std::vector<Requirement>& requirements, Program& program) {
  std::vector<Sizes> inputs;
  inputs.reserve(program.inputs.size());
  for (const TensorIndex input : program.inputs) inputs.push_back(program.tensors[input].type.shape);
  SizeProgramWriter writer(program.sizes, inputs);
  for (int64_t step = 0; step < std::ssize(program.steps); ++step) {
    if (const Control* control = controlOf(program.steps[step].primitive)) writer.addControlStep(step, control->sizes);
  }
  if (!program.isOpen()) return;
  for (Tensor& tensor : program.tensors) tensor.type.shape = writer.store(tensor.type.shape);
  for (Step& step : program.steps)
    replaceOpenSizes(step.primitive, [&](const Size& size) { return writer.store(size); });
  for (const auto& [margin, message] : requirements)
    program.sizes.requirements.push_back({writer.store(margin), message});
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

Program schedule(const Graph& graph, ConstantPool& constants, const std::vector<Requirement>& requirements) {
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
    } else if (node.as<Reshape>() != nullptr && !known[indexOf(node.operands[0])]) {
      const TensorIndex source = tensorOf(node.operands[0]);
      tensor.reshapes = program.tensors[source].reshapes.value_or(source);
    } else {
      Step step{.name = node.name, .primitive = *node.primitive(), .result = index, .guard = guardOf[index]};
      for (const Value operand : node.operands) step.operands.push_back(tensorOf(operand));
      if (known[index]) tensor.constant = "";
      (known[index] ? program.derivations : program.steps).push_back(std::move(step));
    }
  }
  for (const Output& output : graph.outputs) program.outputs.push_back(tensorOf(output.value));
  markExtents(graph, program.tensors);
  writeSizeProgram(requirements, program);
  verify(program);
  return program;
}

}  // namespace poprt::compiler::cpu
