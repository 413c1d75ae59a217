// A run, spelled out: which kernels to call, and where in memory their tensors lie.
#pragma once

#include <deque>
#include <span>

#include "runtime/cpu/sized_program.hpp"

namespace poprt::cpu {

/// Whether a plan's inputs and outputs pass through its arena, or are used where they lie.
enum class Edges { kCopied, kInPlace };

/// So many bytes into a tensor that is a constant or an edge in place, or else into the arena.
struct Place {
  program::TensorIndex tensor = 0;
  int64_t offset = 0;
};

struct Call {
  Work* work = nullptr;
  int64_t step = 0;  // The last, of a chain.
  /// Its part of Plan::places has the operands, then the result, and then the conditions of the step's guards.
  std::size_t firstPlace = 0;
  std::size_t operandCount = 0;
  /// It and those after it, this many in all, may run at the same time, on one thread each.
  int64_t abreast = 1;
};

/// An input or an output.
struct Transfer {
  const program::TensorType* type = nullptr;
  std::size_t place = 0;
};

/// It points into the SizedPrograms that it was made from, which must outlive it.
struct Plan {
  std::vector<Call> calls;
  std::vector<Place> places;
  std::vector<Transfer> inputs;  // In the order of an Invocation's.
  std::vector<Transfer> outputs;
  Edges edges = Edges::kCopied;
  int64_t arenaBytes = 0;
  std::deque<Work> ownWorks;  // What is not a whole step of one request.
};

/// For one request. It chains steps, and takes a batch in parts, where that keeps tensors in the cache.
Plan planAlone(SizedProgram& sized, const program::ModelRanges& model, Edges edges = Edges::kCopied);

/// For several requests to an open program, which go through it in step. Each tensor is theirs end to end, with no
/// padding. A product with weights takes the rows of them all in one call, and so reads the weights once. Any other
/// step is called for each request on its own part, so no request can affect another, whatever the model.
Plan planTogether(std::span<SizedProgram* const> requests);

/// The memory that the activations of a fixed program take.
int64_t arenaBytesOf(const program::Program& program);

}  // namespace poprt::cpu
