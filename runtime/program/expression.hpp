// The scalar expression that an Elementwise step evaluates at every position.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/program/tensor_type.hpp"

namespace poprt::program {

/// Archives store the names in expression.cpp, not these numbers.
enum class Opcode {
  kCast,
  kNegate,
  kAbs,
  kSign,
  kNot,
  kIsNan,
  kFloor,
  kCeil,
  kRound,        // Halves go to the even neighbour.
  kRoundToHalf,  // To the nearest float32 that float16 can hold.
  kSqrt,
  kExp,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTanh,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kGelu,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,     // Integers round towards zero.
  kRemainder,  // Takes the sign of the dividend.
  kPower,
  kMin,  // Both give NaN if either argument is NaN.
  kMax,
  kEqual,
  kLess,
  kLessOrEqual,
  kAnd,  // On integers, these three and kNot work bit by bit.
  kOr,
  kXor,
  kShiftLeft,  // By the width of the type or more, both give 0.
  kShiftRight,
  kQuantize,   // (x, factor): the kFloat8 that is nearest to their product. It saturates.
  kToLevels,   // (x, scale, zero): round(x / scale) + zero as uint8. It saturates, and NaN gives 0.
  kWrapIndex,  // (index, size): counts a negative index from the end, and fails if it is out of range.
  kSelect,     // (condition, ifTrue, ifFalse)
};

std::string_view nameOf(Opcode opcode);
Opcode opcodeNamed(std::string_view name);

struct Instruction {
  Opcode opcode;
  /// Values are numbered in order: first the step's operands, then each instruction's result.
  std::vector<int> arguments;
  DataType castTo = DataType::F32;

  bool operator==(const Instruction&) const = default;
};

/// Its value is that of the last instruction.
using Expression = std::vector<Instruction>;

/// Bounds operands plus instructions, so that a kernel's working set stays in cache.
constexpr int kMaxExpressionValues = 32;

/// Checks the expression, and returns the type of each of its values.
std::vector<DataType> valueTypes(const Expression& expression, std::span<const TensorType> operands,
                                 int mostValues = kMaxExpressionValues);

/// For example "add(0,1);cast.int64(2)".
std::string toString(const Expression& expression);
Expression parseExpression(std::string_view text);

}  // namespace poprt::program
