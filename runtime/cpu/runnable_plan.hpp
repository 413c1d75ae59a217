#pragma once

#include <memory>

#include "runtime/cpu/plan.hpp"
#include "runtime/program/invocation.hpp"

namespace poprt::cpu {

/// The memory that a run writes.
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

/// A plan with its kernels made.
class RunnablePlan {
 public:
  /// `constants` is as for an Executor. Both must outlive this.
  RunnablePlan(Plan plan, const program::Program& program, std::span<const void* const> constants);

  int64_t arenaBytes() const { return plan_.arenaBytes; }

  /// Makes room there. Once it has, a run allocates nothing.
  void claim(Workspace& workspace);

  /// In the workspace that it has just claimed. If it throws, the outputs are untouched.
  void run(const program::Invocation& invocation, program::BranchesTaken& branches) const;

 private:
  /// Returns false if the step's guards say that it must not run.
  bool call(const Call& call, int worker) const;
  bool isTrue(std::size_t place) const { return *static_cast<const uint8_t*>(addresses_[place]) != 0; }
  std::byte* inArena(std::size_t place) const { return arena_ + plan_.places[place].offset; }

  Plan plan_;
  const program::Program& program_;
  std::span<const void* const> constants_;
  int64_t scratchBytes_ = 0;  // For each worker.
  std::byte* arena_ = nullptr;
  std::byte* scratch_ = nullptr;
  std::vector<const void*> addresses_;  // Of the plan's places, with that arena.
};

}  // namespace poprt::cpu
