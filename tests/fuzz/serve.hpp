#pragma once

#include <algorithm>
#include <deque>

#include "poprt/runtime/model_runner.hpp"
#include "runtime/program/tensor_type.hpp"

namespace poprt::test {

/// Larger tensors are valid, and only make fuzzing slow. Open ones are bounded by maxRequestBytes.
inline bool isSmall(const program::TensorType& type) { return !type.shape.isFixed() || type.bytes() <= 1 << 16; }

/// Sends a request of zeros, with a deadline for endless loops. A model with open axes gets several, with small sizes.
inline void serve(const std::shared_ptr<Executable>& executable) {
  runtime::RuntimeConfig config;
  config.maxRequestBytes = 1 << 22;
  runtime::ModelRunner runner(executable, config);
  for (const int64_t openSize : {3, 4, 1, 0}) {
    std::deque<runtime::TensorMemory> memory;
    runtime::InputTensors inputs;
    bool isOpen = false;
    for (runtime::InputDesc& input : runner.getExecuteInputs()) {
      isOpen = isOpen || !input.axisNames.empty();
      std::ranges::replace(input.shape, -1, openSize);
      const popef::TensorInfo info(input.dataType, input.shape);
      if (!isSmall(program::TensorType::from(info))) return;
      inputs[input.name] = {info, memory.emplace_back(info.sizeInBytes()).getView()};
    }
    try {
      runner.run(inputs, {}, {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100)});
    } catch (const Error&) {
      if (!isOpen) throw;  // An open model may take the next size.
    }
    if (!isOpen) return;
  }
}

}  // namespace poprt::test
