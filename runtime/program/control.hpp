// The primitives that steer a run, and that the executor carries out itself. The steps between two of them are a
// *segment*, which is sized and planned once the run gets there.
//
// The list of steps stays flat. A body lies between an Enter and its Leave, and reads what came before it directly:
//
//   if:    enter(c)  a = carry(...)  leave()   enter(not c)  b = carry(...)  leave()   merge(c, a, b)
//   loop:  x = carry(x0)  c = carry(c0)   enter(c) ... leave(x, x1, c, c1)   carry(x)
//
// So passes need not know of bodies. They only keep these steps, and their order.
#pragma once

#include <span>
#include <string_view>

#include "runtime/program/tensor_type.hpp"

namespace poprt::program {

using OperandTypes = std::span<const TensorType>;

constexpr int kMaxBodyDepth = 64;

struct Control {
  /// The step finds one number for each. A symbol that no earlier step has mentioned stands for that number from here
  /// on, and any other size must equal it.
  Sizes sizes;

  void describe(auto& attribute) { attribute("sizes", sizes); }
};

/// (int64 [N]): its elements are the sizes. The result is the operand.
struct ReadSizes : Control {
  static constexpr std::string_view kName = "read_sizes";
  TensorType infer(OperandTypes operands) const;
};

/// Its operand, whose shape is the sizes. A Leave may give it another value.
struct Carry : Control {
  static constexpr std::string_view kName = "carry";
  TensorType infer(OperandTypes operands) const;
};

/// (condition): skips its body unless the condition is true. The one size is 1 or 0 accordingly.
struct Enter : Control {
  static constexpr std::string_view kName = "enter";
  TensorType infer(OperandTypes operands) const;
};

/// (its Enter, then a Carry and its next value in turn): ends a body. With any of those pairs the body is a loop's: the
/// Carries take their values all at once, and the run goes back to the Enter.
struct Leave : Control {
  static constexpr std::string_view kName = "leave";
  TensorType infer(OperandTypes operands) const;
};

/// (condition, ifTrue, ifFalse): the one whose body has run. Its shape is the sizes.
struct Merge : Control {
  static constexpr std::string_view kName = "merge";
  TensorType infer(OperandTypes operands) const;
};

/// A Concat of two on the first axis. It extends the first in place where it can, so a loop may collect in linear time.
struct Append : Control {
  static constexpr std::string_view kName = "append";
  TensorType infer(OperandTypes operands) const;
};

/// (int64 seed [], or [0] if there is none) -> int64 []: a key for Noise, which is another each time that it runs.
struct NewKey : Control {
  static constexpr std::string_view kName = "new_key";
  TensorType infer(OperandTypes operands) const;
};

}  // namespace poprt::program
