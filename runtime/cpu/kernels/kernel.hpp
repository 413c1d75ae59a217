// Runs primitives on the CPU.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "popef/io/bytes.hpp"
#include "runtime/program/primitives.hpp"

namespace poprt::kernels {

/// The memory of one run of a kernel. The result overlaps no operand, unless its primitive allows that.
struct Buffers {
  std::span<const void* const> operands;
  void* resultData = nullptr;
  std::byte* scratchData = nullptr;  // `scratchBytes` for each of base::threadCount() workers.
  int64_t scratchBytes = 0;

  template <typename T = float>
  const T* operand(std::size_t index) const {
    return static_cast<const T*>(operands[index]);
  }
  template <typename T = float>
  T* result() const {
    return static_cast<T*>(resultData);
  }
  template <typename T = float>
  T* scratch(int worker) const {
    return reinterpret_cast<T*>(scratchData + worker * scratchBytes);
  }
};

/// A primitive prepared for operands of known types. Running it allocates nothing, and its result does not depend on
/// the number of threads.
struct Kernel {
  std::function<void(const Buffers&)> run;
  int64_t scratchBytes = 0;  // For each worker; a multiple of 64.
};

/// Only movement and elementwise kernels take float16 activations. A CPU schedule keeps them as float32.
Kernel makeKernel(const program::Primitive& primitive, program::OperandTypes operands);

struct Stage {
  program::Primitive primitive;
  std::vector<program::TensorType> operands;
};

/// Whether a stage can be in a chain: a convolution or pool of images, each row of whose result touches the input and
/// leaves no gap after the one before.
bool slidesDownImages(const Stage& stage, const program::TensorType& result);

/// One kernel for such stages, each on the result of the one before. It takes the operands of them all, in order, but
/// never looks at a later stage's first.
Kernel makeChainKernel(std::span<const Stage> stages);

/// The random bits at a position of a key's sequence.
uint64_t scramble(uint64_t key, uint64_t position);

/// Does that many float32 operations, as multiply-adds in registers, to find the most that a core can do.
void spendFlops(int64_t count);

/// Runs a primitive once, on any types, into new memory. `resultType` may ask for wider or narrower floats.
popef::io::Bytes evaluate(const program::Primitive& primitive, program::OperandTypes types,
                          std::span<const popef::io::Bytes> operands, std::optional<program::DataType> resultType = {});

}  // namespace poprt::kernels
