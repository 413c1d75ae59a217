#include "poprt/compiler/ir/interpreter.hpp"

#include <algorithm>
#include <exception>
#include <random>

#include "runtime/base/text.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::compiler::inline ir {
namespace {

Constant sampleOf(const TensorType& type, std::mt19937& random) {
  const DataType wide = wideTypeOf(type.element);
  std::vector<float> values(type.count(), 1);
  std::normal_distribution<float> noise;
  if (isFloat(wide)) std::ranges::generate(values, [&] { return noise(random); });
  if (type.element == DataType::U8 || type.element == DataType::S8) {
    std::ranges::generate(values,
                          [&] { return static_cast<float>(random() % 256) - (wide == DataType::S8 ? 128 : 0); });
  }
  Constant sample = Constant::of({wide, type.shape}, values);
  if (wide == type.element) return sample;
  return Constant::fold("", Elementwise{{{Opcode::kCast, {0}, type.element}}}, {sample});
}

/// A value, or the failure to compute it. That counts only once it is needed, as a branch that is not taken is not.
using Outcome = std::variant<std::exception_ptr, Constant>;

const Constant& valueOf(const Outcome& outcome) {
  if (const auto* failure = std::get_if<std::exception_ptr>(&outcome)) std::rethrow_exception(*failure);
  return std::get<Constant>(outcome);
}

Outcome compute(const Graph& graph, const Node& node, const std::vector<Outcome>& outcomes) try {
  const auto operand = [&](std::size_t index) -> const Constant& {
    return valueOf(outcomes[indexOf(node.operands[index])]);
  };
  if (node.as<Choose>() != nullptr) return operand(operand(0).values<bool>()[0] ? 1 : 2);
  std::vector<Bytes> operands;
  while (operands.size() < node.operands.size()) operands.push_back(operand(operands.size()).evaluate());
  return withContext([&] { return "node " + inQuotes(node.name); },
                     [&] {
                       return Constant(node.type,
                                       kernels::evaluate(*node.primitive(), graph.typesOf(node.operands), operands));
                     });
} catch (const Error&) {
  return std::current_exception();
}

}  // namespace

std::vector<Constant> interpret(const Graph& graph, const InputValues& inputs, const Observer& observe) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the same model must give the same archive.
  std::vector<int> usesLeft = countUses(graph);
  std::vector<Outcome> outcomes;
  for (const Node& node : graph.nodes) {
    if (node.isInput()) {
      outcomes.emplace_back(inputs.contains(node.name) ? inputs.at(node.name) : sampleOf(node.type, random));
    } else if (node.primitive() != nullptr) {
      outcomes.push_back(compute(graph, node, outcomes));
    } else {
      outcomes.emplace_back(node.weight() != nullptr ? node.weight()->initial : *node.constant());
      continue;
    }
    const auto* result = std::get_if<Constant>(&outcomes.back());
    if (observe && result != nullptr) observe(static_cast<Value>(outcomes.size() - 1), *result);
    for (const Value operand : node.operands) {
      if (--usesLeft[indexOf(operand)] == 0) outcomes[indexOf(operand)] = {};
    }
  }
  std::vector<Constant> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) outputs.push_back(valueOf(outcomes[indexOf(output.value)]));
  return outputs;
}

}  // namespace poprt::compiler::inline ir
