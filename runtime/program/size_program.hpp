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
    kInputAxis,  // Axis `second` of input `first`. The others take registers.
    kAdd,
    kMultiply,
    kDivide,  // As floorDivide.
    kMax,
    kBroadcast,
  };
  struct Instruction {
    Operation operation = Operation::kNumber;
    int64_t first = 0;
    int64_t second = 0;

    auto operator<=>(const Instruction&) const = default;
  };

  std::vector<Instruction> instructions;  // Empty if all sizes are fixed.
  std::vector<Requirement> requirements;

  /// Returns the registers. Throws if an instruction is invalid, or overflows.
  Shape run(std::span<const Shape> inputShapes) const;

  /// Throws the message of the first that fails.
  void checkRequirements(Dimensions registers) const;
};

/// The number that a size in a program has in one request.
int64_t lookUp(const Size& size, Dimensions registers);
Shape lookUp(const Sizes& sizes, Dimensions registers);

/// Turns expressions into instructions, each distinct one once.
class SizeProgramWriter {
 public:
  /// Each symbol is an axis of one of these inputs.
  SizeProgramWriter(SizeProgram& program, std::span<const Sizes> inputs);

  /// What stands for the size in a program.
  Size store(const Size& size);
  Sizes store(const Sizes& sizes);

 private:
  int64_t emit(SizeProgram::Operation operation, int64_t first, int64_t second = 0);
  int64_t registerOf(const Size& size);
  int64_t registerOf(const Size::Atom& atom);

  SizeProgram& program_;
  std::map<SizeProgram::Instruction, int64_t> emitted_;
  std::map<std::array<uint64_t, 2>, int64_t> atoms_;
};

}  // namespace poprt::program
