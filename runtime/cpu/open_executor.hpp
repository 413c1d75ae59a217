#pragma once

#include <array>
#include <list>

#include "runtime/cpu/executor.hpp"

namespace poprt::cpu {

/// Runs a program with open sizes. For each new set of input shapes it prepares the fixed program and its Executor, and
/// it keeps the latest of those. They all share one workspace, whose size follows the recent requests.
class OpenExecutor {
 public:
  /// As for Executor. The names are those of the inputs, for errors.
  OpenExecutor(const program::Program& program, std::vector<const void*> constants,
               std::vector<std::string> inputNames);

  /// If it throws, the outputs are untouched.
  void run(const program::Invocation& invocation);

 private:
  struct Prepared {
    std::vector<program::Shape> inputShapes;
    program::Program program;
    std::optional<Executor> executor;
  };

  Prepared& findOrPrepare(const program::Invocation& invocation);
  program::Program programFor(std::span<const program::Shape> inputShapes) const;
  std::string describe(std::span<const program::Shape> inputShapes) const;
  void releaseUnneededMemory(int64_t arenaBytes);

  const program::Program& program_;
  std::vector<const void*> constants_;
  std::vector<std::string> inputNames_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
  std::list<Prepared> prepared_;  // The most recently used first.

  std::array<int64_t, 8> recentArenaBytes_{};
  std::size_t runs_ = 0;
};

}  // namespace poprt::cpu
