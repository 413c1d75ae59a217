// Runs programs on the CPU.
//
//   Program  --once-->  Analysis  --for each shape-->  SizedProgram  -->  Plan  -->  RunnablePlan
//
// A fixed program has one shape, which is prepared on loading. For an open program or a pack, the latest are kept. A
// program with control steps goes to an Interpreter, which does the same for each of its segments.
#pragma once

#include <unordered_map>

#include "runtime/cpu/interpreter.hpp"

namespace poprt::cpu {

class Executor {
 public:
  /// `constants` has the data of each tensor that a blob holds, and null for the others. The program and that data must
  /// outlive the executor. The names are those of the inputs, for errors.
  Executor(const program::Program& program, std::vector<const void*> constants, std::vector<std::string> inputNames);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// If it throws, the outputs are untouched.
  void run(const program::Invocation& invocation);

  /// Of the latest run.
  const program::BranchesTaken& branchesTaken() const { return branches_; }

 private:
  using Prepared = std::shared_ptr<ShapeCache::Prepared>;

  void deriveConstants();
  Prepared prepareOpen(std::span<const program::Shape> inputShapes);

  void runFixed(const program::Invocation& invocation);
  void runOpen(const program::Invocation& invocation);
  void runTogether(const program::Invocation& invocation);

  /// Makes room for an open program's plan, and gives back what no recent one has needed.
  void claimWorkspace(RunnablePlan& plan);

  const program::Program& program_;
  std::vector<const void*> constants_;  // For each tensor.
  std::unordered_map<program::TensorIndex, popef::io::Bytes> derived_;
  std::vector<std::string> inputNames_;

  std::optional<Interpreter> interpreter_;  // If there is one, the rest is not used.
  std::optional<ShapeCache> shapes_;
  Prepared whole_;      // Of a fixed program.
  program::Shape key_;  // A member, so that looking a shape up allocates nothing.
  Workspace workspace_;
  program::BranchesTaken branches_;
};

}  // namespace poprt::cpu
