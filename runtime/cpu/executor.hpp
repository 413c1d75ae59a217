// Runs programs on the CPU.
//
//   Program  --once-->  Analysis  --for each shape-->  SizedProgram  -->  Plan  -->  RunnablePlan
//
// A fixed program has one shape, which is prepared on loading. For an open program or a pack, the latest are kept.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "runtime/cpu/runnable_plan.hpp"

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
  struct Prepared {
    Prepared(const Analysis& analysis, const RunSizes& sizes)
        : sized(analysis, sizes), plans(analysis.program.modelCount()) {}

    SizedProgram sized;
    std::vector<std::optional<RunnablePlan>> plans;  // For each model, once it has run alone.
    uint64_t lastUse = 0;
  };

  void deriveConstants();

  /// Those for the sizes that `key_` stands for, which `findSizes` gives if they are new.
  std::shared_ptr<Prepared> findOrPrepare(const auto& findSizes);
  std::shared_ptr<Prepared> prepareOpen(std::span<const program::Shape> inputShapes);
  std::string describe(std::span<const program::Shape> inputShapes) const;

  RunnablePlan& planOf(Prepared& prepared, const program::ModelRanges& model, uint64_t memoryLimit);
  void runTogether(const program::Invocation& invocation);

  /// Makes room for the plan, and gives back what no recent one has needed.
  void claimWorkspace(RunnablePlan& plan);

  const program::Program& program_;
  std::vector<const void*> constants_;  // For each tensor.
  std::unordered_map<program::TensorIndex, popef::io::Bytes> derived_;
  std::vector<std::string> inputNames_;
  Analysis analysis_;

  std::shared_ptr<Prepared> whole_;  // Of a fixed program.
  std::map<program::Shape, std::shared_ptr<Prepared>> recent_;
  program::Shape key_;  // A member, so that looking a shape up allocates nothing.
  uint64_t lookups_ = 0;

  Workspace workspace_;
  std::array<int64_t, 8> recentArenaBytes_{};
  std::size_t runs_ = 0;
  program::BranchesTaken branches_;
};

}  // namespace poprt::cpu
