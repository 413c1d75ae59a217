// A model may test a size to keep away from a node that could not take it. So what a request's sizes already rule out
// is neither checked nor planned.
#pragma once

#include "runtime/cpu/analysis.hpp"

namespace poprt::cpu {

class DeadBranches {
 public:
  /// Throws if something that may run would read what a dead step writes.
  DeadBranches(const Analysis& analysis, program::Dimensions registers);

  bool isDead(int32_t guard) const { return guard != program::Guard::kNone && holds_[guard] == false; }

  /// The operand that a Choose is certain not to read.
  std::optional<std::size_t> unreadOperandOf(const program::Step& step) const;

 private:
  /// Nothing unless the condition is a size, and is certain to be computed.
  std::optional<bool> valueOf(program::TensorIndex condition) const;
  void checkReaders() const;

  const Analysis& analysis_;
  program::Shape registers_;
  std::vector<std::optional<bool>> holds_;  // For each guard, with its parents. Nothing if that depends on data.
};

}  // namespace poprt::cpu
