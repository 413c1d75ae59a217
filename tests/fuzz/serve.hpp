#pragma once

#include <algorithm>
#include <deque>

#include "poprt/runtime/model_runner.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::test {

/// Larger tensors are valid, and only make fuzzing slow.
inline bool isSmall(const program::TensorType& type) { return type.bytes() <= 1 << 16; }

/// Sends one request of zeros.
inline void serve(const std::shared_ptr<Executable>& executable) {
  runtime::ModelRunner runner(executable);
  std::deque<runtime::TensorMemory> memory;
  runtime::InputMemoryView inputs;
  runtime::OutputMemoryView outputs;
  for (const auto& input : runner.getExecuteInputs())
    inputs[input.name] = memory.emplace_back(input.sizeInBytes).getView();
  for (const auto& output : runner.getExecuteOutputs())
    outputs[output.name] = memory.emplace_back(output.sizeInBytes).getView();
  runner.execute(inputs, outputs);
}

}  // namespace poprt::test
