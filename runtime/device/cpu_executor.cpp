#include "runtime/device/cpu_executor.hpp"

#include <algorithm>
#include <new>

#include "runtime/base/parallel.hpp"
#include "runtime/base/text.hpp"

namespace poprt::device {

using program::TensorIndex;

CpuExecutor::CpuExecutor(LinkedProgram linked) : linked_(std::move(linked)) {
  const program::Program& program = linked_.program;
  try {
    arena_ = popef::io::allocate(program.arenaBytes);
    for (const program::Step& step : program.steps) {
      BoundStep& bound = steps_.emplace_back(kernels::makeKernel(step.primitive, program.operandTypes(step)));
      for (const TensorIndex operand : step.operands) bound.operands.push_back(addressOf(operand));
      bound.result = addressInArena(step.result);
      scratchBytes_ = std::max(scratchBytes_, bound.kernel.scratchBytes);
    }
    scratch_ = popef::io::allocate(scratchBytes_ * base::threadCount());
  } catch (const std::bad_alloc&) {
    fail("not enough memory to load the model, whose activations take {} bytes", program.arenaBytes);
  }
}

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void CpuExecutor::run(std::span<const void* const> inputs, std::span<void* const> outputs) {
  const program::Program& program = linked_.program;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorIndex tensor = program.inputs[index];
    copyInput(program.tensors[tensor].type, inputs[index], addressInArena(tensor));
  }

  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const BoundStep& step = steps_[index];
    withContext([&] { return "node " + inQuotes(program.steps[index].name); },
                [&] { step.kernel.run({step.operands, step.result, scratch_.get(), scratchBytes_}); });
  }

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const TensorIndex tensor = program.outputs[index];
    std::copy_n(static_cast<const std::byte*>(addressOf(tensor)), program.tensors[tensor].type.bytes(),
                static_cast<std::byte*>(outputs[index]));
  }
}

std::byte* CpuExecutor::addressInArena(TensorIndex tensor) const {
  return arena_.get() + linked_.program.tensors[tensor].offset;
}

const void* CpuExecutor::addressOf(TensorIndex tensor) const {
  return linked_.program.tensors[tensor].constant ? linked_.constants[tensor] : addressInArena(tensor);
}

}  // namespace poprt::device
