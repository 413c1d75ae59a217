#pragma once

#include "runtime/cpu/plan.hpp"
#include "runtime/cpu/workspace.hpp"
#include "runtime/program/invocation.hpp"

namespace poprt::cpu {

/// A plan with its kernels made.
class RunnablePlan {
 public:
  /// `constants` is as for an Executor. Both must outlive this.
  RunnablePlan(Plan plan, const program::Program& program, std::span<const void* const> constants);

  int64_t arenaBytes() const { return plan_.arenaBytes; }

  /// Makes room there. Once it has, a run allocates nothing.
  void claim(Workspace& workspace);

  /// In the workspace that it has just claimed. If it throws, the outputs are untouched, unless they are private.
  void run(const program::Invocation& invocation, program::BranchesTaken& branches);

  // A plan whose edges are in place takes these two instead.

  /// Each is given a tensor and its bytes, and returns where those are.
  void bindEdges(const auto& findInput, const auto& placeOutput) {
    for (const Edge& edge : edges_) {
      const std::byte* data = edge.isInput ? findInput(edge.tensor, edge.bytes) : placeOutput(edge.tensor, edge.bytes);
      for (const std::size_t place : edge.places) addresses_[place] = data + plan_.places[place].offset;
    }
  }

  /// A profile numbers the calls from `firstIndex` on.
  void callKernels(const program::Invocation& invocation, program::BranchesTaken* branches, int64_t firstIndex) const;

 private:
  struct Edge {
    program::TensorIndex tensor = 0;
    int64_t bytes = 0;
    bool isInput = false;
    std::vector<std::size_t> places;
  };

  void findEdges();
  void findLargeEdges();

  /// Points the steps at the caller's memory for a transfer, if that is large and `mayUse` it, and otherwise at the
  /// arena. Returns whether it is the caller's.
  bool bindTransfer(const Transfer& transfer, std::size_t index, const void* buffer, bool mayUse);

  /// Returns false if the step's guards say that it must not run.
  bool call(const Call& call, int worker) const;
  bool isTrue(std::size_t place) const { return *static_cast<const uint8_t*>(addresses_[place]) != 0; }
  /// The place must not be a constant's.
  std::byte* writable(std::size_t place) const { return static_cast<std::byte*>(const_cast<void*>(addresses_[place])); }

  Plan plan_;
  const program::Program& program_;
  std::span<const void* const> constants_;
  int64_t scratchBytes_ = 0;  // For each worker.
  std::byte* arena_ = nullptr;
  std::byte* scratch_ = nullptr;
  std::vector<const void*> addresses_;  // Of the plan's places, with that arena.
  std::vector<Edge> edges_;             // Those that are in place.
  /// For each input and then each output that need not pass through the arena: the places within it.
  std::vector<std::vector<std::size_t>> largeEdges_;
};

}  // namespace poprt::cpu
