#pragma once

#include <functional>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::inline options {

/// Takes the part of a stage's work that is done, from 0 to 1.
using StageProgress = std::function<void(double)>;

/// Tells the user's callback or the log, and the bar, each time the percentage grows.
class Progress {
 public:
  explicit Progress(const CompilerOptions& options);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// For a stage that covers these percentages.
  StageProgress stage(int from, int to);

 private:
  void reach(int percent);

  const CompilerOptions& options_;
  bool drawsBar_;
  int percent_ = -1;
};

}  // namespace poprt::compiler::inline options
