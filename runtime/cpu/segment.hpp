#pragma once

#include "runtime/cpu/shape_cache.hpp"

namespace poprt::cpu {

/// The steps between two control steps, as a program of their own. Its inputs are what they read from before, and its
/// outputs what is read after them.
class Segment {
 public:
  /// The lifetimes and the constants are those of the whole program's tensors.
  Segment(const program::Program& whole, program::Range steps, std::span<const Lifetime> lifetimes,
          std::span<const void* const> constants);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  program::Range steps() const { return steps_; }

  /// The tensor of the whole program that one of the segment's is.
  program::TensorIndex inWhole(program::TensorIndex tensor) const { return inWhole_[tensor]; }

  /// It depends only on the registers that these steps mention, so other sizes may change without a new plan.
  RunnablePlan& planFor(program::Dimensions registers, uint64_t memoryLimit);

  void dropPlansLargerThan(int64_t arenaBytes) { shapes_->dropPlansLargerThan(arenaBytes); }

 private:
  void findRegisters();

  program::Range steps_;
  program::Program program_;
  std::vector<program::TensorIndex> inWhole_;
  std::vector<const void*> constants_;
  program::Shape registers_;
  program::Shape key_;  // Their values. A member, so that looking a plan up allocates nothing.
  std::optional<ShapeCache> shapes_;
};

}  // namespace poprt::cpu
