#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/cpu/kernels/kernel.hpp"
#include "runtime/program/invocation.hpp"

namespace poprt::cpu {

/// The memory that a run writes. Executors that take turns can share one.
struct Workspace {
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;

    /// Loses the contents if it grows.
    void reserve(int64_t needed);
  };

  Block arena;
  Block scratch;
};

/// Runs the steps of a program with fixed sizes, in order. All tensor memory is allocated up front.
class Executor {
 public:
  /// `constants` has the data of each tensor that a blob holds, and null for the others. The program and that data must
  /// outlive the executor.
  Executor(const program::Program& program, std::vector<const void*> constants,
           std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>());

  /// If it throws, the outputs are untouched.
  void run(const program::Invocation& invocation);

  /// Of the latest run.
  const program::BranchesTaken& branchesTaken() const { return branches_; }

 private:
  struct BoundStep {
    kernels::Kernel kernel;
    std::vector<const void*> operands;
    void* result = nullptr;
  };

  void deriveConstants();

  /// Makes room in the workspace, and resolves every address again if the arena has moved.
  void claimWorkspace();

  /// Makes each step's kernel for the part of its tensors that is in use.
  void prepareFor(int64_t tokens, int64_t requests);
  std::vector<program::TensorType> typesInUse(const program::Step& step) const;
  std::byte* addressInArena(program::TensorIndex tensor) const;
  const void* addressOf(program::TensorIndex tensor) const;

  const program::Program& program_;
  std::vector<const void*> constants_;  // For each tensor.
  std::unordered_map<program::TensorIndex, popef::io::Bytes> derived_;
  std::shared_ptr<Workspace> workspace_;
  std::byte* arena_ = nullptr;  // Where the steps' addresses point.
  int64_t scratchBytes_ = 0;    // For each worker.
  std::vector<BoundStep> steps_;
  program::BranchesTaken branches_;
  std::vector<program::TensorType> inUse_;  // For each tensor.
  std::optional<std::pair<int64_t, int64_t>> preparedFor_;
};

}  // namespace poprt::cpu
