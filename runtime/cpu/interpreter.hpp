// Runs a program with control steps: it carries those out itself, and plans each segment when it gets there.
#pragma once

#include <deque>

#include "runtime/cpu/segment.hpp"
#include "runtime/cpu/slots.hpp"

namespace poprt::cpu {

class Interpreter {
 public:
  /// The arguments are as for an Executor, and must outlive this.
  Interpreter(const program::Program& program, std::span<const void* const> constants,
              std::span<const std::string> inputNames);

  /// For one request. If it throws, the outputs are untouched.
  void run(const program::Invocation& invocation);

 private:
  using Slot = SlotPool::Slot;

  /// What is worked out once about a step.
  struct Stop {
    Segment* segment = nullptr;                // That starts here.
    int64_t leave = 0;                         // Of an Enter.
    std::vector<program::TensorIndex> unused;  // Once the run has gone on from this step.
  };

  void findLastUses();

  void takeInputs();
  void runSteps();
  void runSegment(Segment& segment);
  void giveOutputs();
  void endRequest();

  // Each returns the step that is then done. That is its own, unless it jumps.
  int64_t carryOut(const program::ReadSizes& read, int64_t step);
  int64_t carryOut(const program::Carry& carry, int64_t step);
  int64_t carryOut(const program::Enter& enter, int64_t step);
  int64_t carryOut(const program::Leave& leave, int64_t step);
  int64_t carryOut(const program::Merge& merge, int64_t step);
  int64_t carryOut(const program::Append& append, int64_t step);
  int64_t carryOut(const program::NewKey& key, int64_t step);

  program::TensorIndex operandOf(int64_t step, std::size_t index) const { return program_.steps[step].operands[index]; }

  /// Also leaves the tensor's shape in `shape_`.
  const Slot& read(program::TensorIndex tensor);
  const Slot& read(program::TensorIndex tensor, int64_t bytes) const;
  bool isTrue(program::TensorIndex condition) const { return *read(condition, 1).data != std::byte{0}; }
  void write(program::TensorIndex tensor, Slot value);

  /// Gives a control step its sizes, and its result.
  void finish(int64_t step, program::Dimensions sizes, Slot result);

  const program::Program& program_;
  std::span<const std::string> inputNames_;
  std::vector<Lifetime> lifetimes_;
  program::SizeStages sizeStages_;
  std::deque<Segment> segments_;
  std::vector<Stop> stops_;
  Workspace workspace_;
  SlotPool pool_;

  // Of the request that is running.
  const program::Invocation* invocation_ = nullptr;
  std::vector<program::Shape> inputShapes_;
  program::Shape registers_;
  std::vector<Slot> slots_;  // For each tensor.
  int64_t largestArena_ = 0;
  uint64_t keys_ = 0;

  // Members, so that a loop's trip allocates nothing.
  program::Shape shape_;
  std::vector<std::pair<Slot, program::Shape>> nextValues_;
};

}  // namespace poprt::cpu
