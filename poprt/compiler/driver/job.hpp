#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::driver {

/// A ModelToFuse that does not copy the model, which may be its bytes.
struct Source {
  const std::string& model;
  const std::vector<std::string>& outputs;
  std::string precision;
  int64_t batchSize = 0;
};

/// One call of the Compiler. There is one source, unless the options ask for fusion.
struct Job {
  std::vector<Source> sources;
  const CompilerOptions& options;
  std::string destination;  // The archive's file. Empty if the archive goes elsewhere.
  bool needsValues = true;  // False if only the plan is wanted, which no scale of float8 changes.
  bool isRepeat = false;    // The model has been compiled with other settings, and its warnings have been given.
};

/// Throws if writing `destination` would overwrite one of a model's files.
void refuseToReplace(const std::vector<std::string>& modelFiles, const std::string& destination);

}  // namespace poprt::compiler::driver
