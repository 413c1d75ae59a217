// A program with the numbers of one request in it.
#pragma once

#include "runtime/cpu/analysis.hpp"
#include "runtime/cpu/kernels/kernel.hpp"

namespace poprt::cpu {

/// A step or a chain of them, with the kernel that does it. That is made only once it is known that the run may start.
struct Work {
  std::vector<kernels::Stage> stages;
  kernels::Kernel kernel;
};

/// What decides the sizes of a run. With none of it, a fixed program runs whole.
struct RunSizes {
  program::Dimensions registers;  // Of an open program's size program.
  int64_t tokens = 0;             // As in Invocation, for a pack.
  int64_t requests = 0;
};

class SizedProgram {
 public:
  /// Throws, with the name of the first node that cannot take these sizes. The analysis must outlive it.
  SizedProgram(const Analysis& analysis, const RunSizes& sizes);

  const Analysis& analysis() const { return analysis_; }
  const program::Program& program() const { return analysis_.program; }

  const program::TensorType& typeOf(program::TensorIndex tensor) const { return types_[analysis_.tensors.of[tensor]]; }
  int64_t bytesOf(program::TensorIndex tensor) const { return typeOf(tensor).bytes(); }

  /// Steps of one kind share it.
  Work& workOf(int64_t step) { return works_[analysis_.steps.of[step]]; }
  const kernels::Stage& stageOf(int64_t step) const { return works_[analysis_.steps.of[step]].stages.front(); }

 private:
  void checkReshape(program::TensorIndex tensor) const;
  kernels::Stage sizeStep(const program::Step& step, const RunSizes& sizes) const;

  const Analysis& analysis_;
  std::vector<program::TensorType> types_;  // For each kind.
  std::vector<Work> works_;
};

}  // namespace poprt::cpu
