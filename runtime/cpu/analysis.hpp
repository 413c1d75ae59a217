// What is worked out once about a program, so that each new set of sizes costs little.
#pragma once

#include <vector>

#include "runtime/program/program.hpp"

namespace poprt::cpu {

/// Sorts items into kinds, whose members are alike whatever the sizes turn out to be. The layers of a model repeat, so
/// there are few, and all the work for a new shape is done once for each.
struct Kinds {
  std::vector<uint32_t> of;        // For each item.
  std::vector<uint32_t> examples;  // For each kind: its first item.
};

/// When a tensor's memory is in use, in steps.
struct Lifetime {
  static constexpr int64_t kForever = INT64_MAX;

  int64_t writer = -1;  // An input has none.
  int64_t lastUse = -1;
  int64_t readers = 0;
};

/// For each tensor.
std::vector<Lifetime> findLifetimes(const program::Program& program);

struct Analysis {
  /// The program must have passed `verify`, and must outlive this.
  explicit Analysis(const program::Program& verified);

  /// That of the tensor in whose memory this one lives.
  const Lifetime& lifetimeOf(program::TensorIndex tensor) const { return lifetimes[program.ownerOf(tensor)]; }

  const program::Program& program;
  Kinds tensors;  // Alike in their types.
  Kinds steps;    // Alike in their primitives, and in the kinds of their tensors.
  std::vector<Lifetime> lifetimes;
};

/// Calls `action` with each tensor that decides whether the step runs, in the order in which Program::runs asks.
void forEachCondition(const program::Program& program, const program::Step& step, const auto& action) {
  program.runs(step, [&](const program::Guard& guard) {
    action(guard.condition);
    return guard.runsIf;
  });
}

}  // namespace poprt::cpu
