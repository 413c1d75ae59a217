// How an archive holds open sizes: as straight-line integer code that runs on the shapes of each request.
//
// Instruction i writes register i. In a program's tensors and attributes, an open size is the symbol with the index of
// its register, so the runtime looks sizes up and never simplifies one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/program/sizes.hpp"

namespace poprt::program {

/// What a request must satisfy for the model to take it, and that no step would check.
struct Requirement {
  Size margin;          // It must not be negative.
  std::string message;  // With the node's name.
};

struct SizeProgram {
  /// Archives store these numbers.
  enum class Operation : int64_t {
    kNumber,     // `first` itself.
    kInputAxis,  // Axis `second` of input `first`.
    kAdd,        // This and the next four take registers.
    kMultiply,
    kDivide,  // As floorDivide.
    kMax,
    kBroadcast,
    kFromStep,  // Number `second` of those that control step `first` finds.
  };
  struct Instruction {
    Operation operation = Operation::kNumber;
    int64_t first = 0;
    int64_t second = 0;

    auto operator<=>(const Instruction&) const = default;
  };

  std::vector<Instruction> instructions;  // Empty if all sizes are fixed.
  std::vector<Requirement> requirements;

  /// Returns the registers of a program without control steps. Throws if an instruction is invalid, or overflows.
  Shape run(std::span<const Shape> inputShapes) const;

  /// Throws the message of the first that fails.
  void checkRequirements(Dimensions registers) const;
};

/// Runs a size program piece by piece, as control steps find their numbers. Each instruction and requirement belongs to
/// the last step that it depends on, so those of a body run only when the body does, and on each of its trips.
class SizeStages {
 public:
  /// The program must outlive this.
  SizeStages(const SizeProgram& program, int64_t steps);

  // Both throw as SizeProgram's functions do.
  void start(std::span<const Shape> inputShapes, Shape& registers) const;
  void advance(int64_t step, Dimensions numbers, Shape& registers) const;

  /// Whether an open size is one of the step's numbers.
  bool isGivenBy(const Size& size, int64_t step) const;

 private:
  struct Stage {
    Shape instructions;
    std::vector<const Requirement*> requirements;
  };

  void run(const Stage& stage, std::span<const Shape> inputShapes, Dimensions numbers, Shape& registers) const;

  const SizeProgram& program_;
  std::vector<Stage> stages_;  // That of the inputs, and then one for each step.
};

int64_t registerAt(Dimensions registers, int64_t index);

/// The number that a size in a program has in one request.
int64_t lookUp(const Size& size, Dimensions registers);
Shape lookUp(const Sizes& sizes, Dimensions registers);

/// Turns expressions into instructions, each distinct one once.
class SizeProgramWriter {
 public:
  SizeProgramWriter(SizeProgram& program, std::span<const Sizes> inputs);

  /// Each symbol that is no input's axis must first be among a control step's sizes.
  void addControlStep(int64_t step, const Sizes& sizes);

  /// What stands for the size in a program.
  Size store(const Size& size);
  Sizes store(const Sizes& sizes);

 private:
  void define(const Sizes& sizes, SizeProgram::Operation operation, int64_t source);
  int64_t emit(SizeProgram::Operation operation, int64_t first, int64_t second = 0);
  int64_t registerOf(const Size& size);
  int64_t registerOf(const Size::Atom& atom);

  SizeProgram& program_;
  std::map<SizeProgram::Instruction, int64_t> emitted_;
  std::map<std::array<uint64_t, 2>, int64_t> atoms_;
};

}  // namespace poprt::program
