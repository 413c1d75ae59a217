// What an executor is given for one run of a program, and what it can tell about that run afterwards.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>

#include "runtime/program/program.hpp"

namespace poprt::program {

enum class Checkpoint { kBetweenSteps, kBetweenTrips };

struct Invocation {
  ModelRanges model;
  std::span<const void* const> inputs;  // One for each of the model's. They need no alignment, and may overlap.
  std::span<void* const> outputs;

  /// If not 0, only this much of a pack is in use. For an open program, the lists hold that many requests in turn.
  int64_t tokens = 0;
  int64_t requests = 0;

  /// Only for an open program: the shape of each input, and the most bytes that its tensors may take.
  std::span<const Shape> inputShapes;
  uint64_t memoryLimit = 0;

  // These are as in model_runtime::Batch. A pointer is null if the function is not set.
  const std::function<std::vector<void*>(const std::vector<Shape>&)>* placeOutputs = nullptr;
  const std::function<void(bool)>* checkpoint = nullptr;
  std::optional<uint64_t> seed;
  uint64_t requestNumber = 0;
  bool outputsArePrivate = false;

  /// Throws if the run is to stop.
  void pass(Checkpoint where) const {
    if (checkpoint != nullptr) (*checkpoint)(where == Checkpoint::kBetweenTrips);
  }
};

/// The condition of each Choose::branch in a run. One that the run did not reach is missing or has no value.
using BranchesTaken = std::unordered_map<int64_t, std::optional<bool>>;

}  // namespace poprt::program
