// Each opcode as a function over arrays, so that an expression pays for dispatch once a block, not once an element.
#pragma once

#include "runtime/cpu/simd/block_function.hpp"
#include "runtime/program/expression.hpp"

namespace poprt::kernels {

using simd::BlockArguments;
using simd::BlockFunction;

/// `type` is that of the instruction's last argument.
BlockFunction blockFunction(const program::Instruction& instruction, program::DataType type);

inline int64_t wrapIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace poprt::kernels
