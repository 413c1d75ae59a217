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
    deriveConstants();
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

void CpuExecutor::deriveConstants() {
  const program::Program& program = linked_.program;
  std::vector<int> readersLeft(program.tensors.size());
  for (const auto* steps : {&program.derivations, &program.steps}) {
    for (const program::Step& step : *steps) {
      for (const TensorIndex operand : step.operands) ++readersLeft[operand];
    }
  }
  for (const TensorIndex output : program.outputs) ++readersLeft[output];

  for (const program::Step& step : program.derivations) {
    std::vector<popef::io::Bytes> operands;
    operands.reserve(step.operands.size());
    for (const TensorIndex operand : step.operands) {
      operands.push_back(popef::io::Bytes::borrow(linked_.constants[operand], program.tensors[operand].type.bytes()));
    }
    derived_[step.result] =
        withContext([&] { return "node " + inQuotes(step.name); },
                    [&] { return kernels::evaluate(step.primitive, program.operandTypes(step), operands); });
    linked_.constants[step.result] = derived_[step.result].data();
    for (const TensorIndex operand : step.operands) {
      if (--readersLeft[operand] == 0) derived_.erase(operand);
    }
  }
}

// Inputs and outputs pass through the arena. That costs little, and no kernel ever sees memory that is misaligned,
// that overlaps, or that another thread may change.
void CpuExecutor::run(const model_runtime::Batch& batch) {
  const program::Program& program = linked_.program;
  const program::ModelRanges model = modelOf(program, batch);
  for (auto buffer = batch.inputs.begin(); const TensorIndex tensor : model.inputs.of(program.inputs)) {
    copyInput(program.tensors[tensor].type, *buffer++, addressInArena(tensor));
  }

  for (int64_t index = model.steps.begin; index < model.steps.end; ++index) {
    const BoundStep& step = steps_[index];
    withContext([&] { return "node " + inQuotes(program.steps[index].name); },
                [&] { step.kernel.run({step.operands, step.result, scratch_.get(), scratchBytes_}); });
  }

  for (auto buffer = batch.outputs.begin(); const TensorIndex tensor : model.outputs.of(program.outputs)) {
    std::copy_n(static_cast<const std::byte*>(addressOf(tensor)), program.tensors[tensor].type.bytes(),
                static_cast<std::byte*>(*buffer++));
  }
}

std::byte* CpuExecutor::addressInArena(TensorIndex tensor) const {
  return arena_.get() + linked_.program.tensors[tensor].offset;
}

const void* CpuExecutor::addressOf(TensorIndex tensor) const {
  return linked_.program.tensors[tensor].constant ? linked_.constants[tensor] : addressInArena(tensor);
}

}  // namespace poprt::device
