// A user may give a model its batch through --batch_size, --dim or --input_shape. These functions treat all alike.
#pragma once

#include "poprt/compiler/driver/job.hpp"

namespace poprt::compiler::driver {

/// The size that the options give to the first input whose first axis is open. 0 if there is none.
int64_t chosenBatchOf(const Job& job);

/// Options that differ from a job's, and the flags that make the difference.
struct ChangedOptions {
  CompilerOptions options;
  std::string flags;
};

/// Replaces the chosen batch size, `before`, in each option that gives it.
ChangedOptions withBatch(const Job& job, int64_t before, int64_t after);

}  // namespace poprt::compiler::driver
