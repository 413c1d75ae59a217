#include "runtime/cpu/segment.hpp"

#include <set>
#include <unordered_map>

#include "runtime/program/attributes.hpp"

namespace poprt::cpu {

Segment::Segment(const program::Program& whole, program::Range steps, std::span<const Lifetime> lifetimes,
                 std::span<const void* const> constants)
    : steps_(steps) {
  using program::TensorIndex;
  std::unordered_map<TensorIndex, TensorIndex> own;
  const auto add = [&](TensorIndex tensor) {
    const auto [entry, isNew] = own.try_emplace(tensor, static_cast<TensorIndex>(inWhole_.size()));
    if (!isNew) return entry->second;
    inWhole_.push_back(tensor);
    constants_.push_back(constants[tensor]);
    program::Tensor& copy = program_.tensors.emplace_back(whole.tensors[tensor]);
    if (copy.reshapes) {
      copy.reshapes = own.at(*copy.reshapes);
    } else if (!copy.constant && lifetimes[tensor].writer < steps.begin) {
      program_.inputs.push_back(entry->second);
    } else if (!copy.constant && lifetimes[tensor].lastUse >= steps.end) {
      program_.outputs.push_back(entry->second);
    }
    return entry->second;
  };
  for (program::Step step : steps.of(whole.steps)) {
    for (TensorIndex& operand : step.operands) {
      add(whole.ownerOf(operand));
      operand = add(operand);
    }
    step.result = add(step.result);
    program_.steps.push_back(std::move(step));
  }
  findRegisters();
  shapes_.emplace(program_, constants_, Edges::kInPlace, whole.steps.size());
}

void Segment::findRegisters() {
  std::set<int64_t> found;
  const auto note = [&](const program::Size& size) {
    if (!size.isFixed()) found.insert(size.asAtom()->index);
    return size;
  };
  for (program::Step& step : program_.steps) replaceOpenSizes(step.primitive, note);
  for (const program::Tensor& tensor : program_.tensors) {
    for (int64_t axis = 0; axis < tensor.type.rank(); ++axis) note(tensor.type.size(axis));
  }
  registers_.assign(found.begin(), found.end());
}

RunnablePlan& Segment::planFor(program::Dimensions registers, uint64_t memoryLimit) {
  key_.clear();
  for (const int64_t index : registers_) key_.push_back(program::registerAt(registers, index));
  return shapes_->planOf(*shapes_->find(key_, [&] { return RunSizes{registers}; }), program_.model(0), memoryLimit);
}

}  // namespace poprt::cpu
