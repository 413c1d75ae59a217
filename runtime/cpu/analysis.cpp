#include "runtime/cpu/analysis.hpp"

#include <map>

#include "runtime/program/attributes.hpp"

namespace poprt::cpu {
namespace {

using program::Program;
using program::Shape;
using program::Step;
using program::TensorIndex;

/// Adds the next item, whose kind is that of all others with its key.
template <typename Key>
void sortIn(Kinds& kinds, std::map<Key, uint32_t>& known, Key key) {
  const auto [entry, isNew] = known.try_emplace(std::move(key), kinds.examples.size());
  if (isNew) kinds.examples.push_back(kinds.of.size());
  kinds.of.push_back(entry->second);
}

Kinds sortTensors(const Program& program) {
  Kinds kinds;
  std::map<Shape, uint32_t> known;
  for (const program::Tensor& tensor : program.tensors) {
    Shape key = {static_cast<int64_t>(tensor.type.element), static_cast<int64_t>(tensor.extent), tensor.rowsEach,
                 tensor.reshapes ? int64_t{kinds.of[*tensor.reshapes]} : -1};
    for (int64_t axis = 0; axis < tensor.type.rank(); ++axis) {
      const program::Size size = tensor.type.size(axis);
      key.insert(key.end(), {size.isFixed() ? 0 : 1, size.isFixed() ? size.number() : size.asAtom()->index});
    }
    sortIn(kinds, known, std::move(key));
  }
  return kinds;
}

Kinds sortSteps(const Program& program, const Kinds& tensors) {
  Kinds kinds;
  std::map<std::pair<Shape, std::string>, uint32_t> known;
  for (const Step& step : program.steps) {
    // A plug-in's kernel may keep state, and what a Choose reads depends on its own condition.
    const bool isUnique = std::holds_alternative<program::Custom>(step.primitive) ||
                          std::holds_alternative<program::Choose>(step.primitive);
    Shape numbers = {isUnique ? std::ssize(kinds.of) : -1, tensors.of[step.result]};
    for (const TensorIndex operand : step.operands) numbers.push_back(tensors.of[operand]);
    sortIn(kinds, known, {std::move(numbers), program::identityOf(step.primitive)});
  }
  return kinds;
}

}  // namespace

std::vector<Lifetime> findLifetimes(const Program& program) {
  std::vector<Lifetime> lifetimes(program.tensors.size());
  const auto read = [&](TensorIndex tensor, int64_t when) {
    Lifetime& lifetime = lifetimes[program.ownerOf(tensor)];
    lifetime.lastUse = when;
    ++lifetime.readers;
  };
  for (int64_t index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    forEachCondition(program, step, [&](TensorIndex condition) { read(condition, index); });
    for (const TensorIndex operand : step.operands) read(operand, index);
    lifetimes[step.result] = {.writer = index, .lastUse = index};
  }
  for (const TensorIndex output : program.outputs) read(output, Lifetime::kForever);
  return lifetimes;
}

Analysis::Analysis(const Program& verified)
    : program(verified),
      tensors(sortTensors(verified)),
      steps(sortSteps(verified, tensors)),
      lifetimes(findLifetimes(verified)) {}

}  // namespace poprt::cpu
