#include "runtime/cpu/dead_branches.hpp"

#include <algorithm>

namespace poprt::cpu {

DeadBranches::DeadBranches(const Analysis& analysis, program::Dimensions registers)
    : analysis_(analysis), registers_(registers.begin(), registers.end()), holds_(analysis.program.guards.size()) {
  for (std::size_t index = 0; index < holds_.size(); ++index) {
    const program::Guard& guard = analysis.program.guards[index];
    const std::optional<bool> value = valueOf(guard.condition);
    if (isDead(guard.parent) || value == !guard.runsIf) {
      holds_[index] = false;
    } else if (value && (guard.parent == program::Guard::kNone || holds_[guard.parent] == true)) {
      holds_[index] = true;
    }
  }
  if (std::ranges::count(holds_, false) > 0) checkReaders();
}

std::optional<bool> DeadBranches::valueOf(program::TensorIndex condition) const {
  const int64_t writer = analysis_.lifetimeOf(condition).writer;
  if (writer < 0) return std::nullopt;
  const program::Step& step = analysis_.program.steps[writer];
  const auto* sizes = std::get_if<program::SizeValues>(&step.primitive);
  if (sizes == nullptr || sizes->values.size() != 1 ||
      (step.guard != program::Guard::kNone && holds_[step.guard] != true))
    return std::nullopt;
  const int64_t value = lookUp(sizes->values.at(0), registers_);
  return value == 0 || value == 1 ? std::optional(value == 1) : std::nullopt;
}

std::optional<std::size_t> DeadBranches::unreadOperandOf(const program::Step& step) const {
  if (!std::holds_alternative<program::Choose>(step.primitive) || step.operands.size() != 3) return std::nullopt;
  const std::optional<bool> value = valueOf(step.operands[0]);
  return value ? std::optional(*value ? 2 : 1) : std::nullopt;
}

void DeadBranches::checkReaders() const {
  const program::Program& program = analysis_.program;
  const auto read = [&](program::TensorIndex tensor) {
    const int64_t writer = analysis_.lifetimeOf(tensor).writer;
    if (writer >= 0 && isDead(program.steps[writer].guard))
      fail("node '{}' does not run, but its result is read", program.steps[writer].name);
  };
  for (const program::Step& step : program.steps) {
    if (isDead(step.guard)) continue;
    forEachCondition(program, step, read);
    const std::optional<std::size_t> unread = unreadOperandOf(step);
    for (std::size_t operand = 0; operand < step.operands.size(); ++operand) {
      if (operand != unread) read(step.operands[operand]);
    }
  }
  std::ranges::for_each(program.outputs, read);
}

}  // namespace poprt::cpu
