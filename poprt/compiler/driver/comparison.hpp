// Finds where a model's values at one precision leave those at another.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::driver {

struct Difference {
  std::string tensor;
  std::string node;
  double error;  // The largest difference over the reference's largest magnitude. Infinite if only one is finite.
  double cosine;
};

struct Comparison {
  /// The tensors past the tolerance that follow from no other such tensor, in the order they are computed.
  std::vector<Difference> first;
  std::vector<Difference> outputs;
  std::vector<Difference> expected;  // Of the outputs from those that were saved.
  int64_t batches = 0;
  int tensors = 0;  // That were compared. One inside a fused step is never stored, and so is not.
  int tensorsPastTolerance = 0;
};

struct ComparisonRequest {
  std::string model;  // This and the outputs are as in Compiler::compile.
  std::vector<std::string> outputs;
  std::map<std::string, BoundInput> inputs;    // A DataSet. Any other input is seeded.
  std::map<std::string, BoundInput> expected;  // Saved outputs for those inputs.
  std::string referencePrecision;
  double tolerance;
};

/// Runs the optimised graph at the options' precision and at the reference's, on the CPU's kernels.
Comparison comparePrecisions(const ComparisonRequest& request, const CompilerOptions& options);

}  // namespace poprt::compiler::driver
