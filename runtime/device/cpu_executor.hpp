#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device/linked_program.hpp"
#include "runtime/kernels/kernel.hpp"

namespace poprt::device {

/// Runs a program's steps in order. All memory is allocated and every address resolved up front.
class CpuExecutor {
 public:
  explicit CpuExecutor(LinkedProgram linked);

  /// As model_runtime::Device::run.
  void run(const model_runtime::Batch& batch);

 private:
  struct BoundStep {
    kernels::Kernel kernel;
    std::vector<const void*> operands;
    void* result;
  };

  void deriveConstants();
  std::byte* addressInArena(program::TensorIndex tensor) const;
  const void* addressOf(program::TensorIndex tensor) const;

  LinkedProgram linked_;
  std::unordered_map<program::TensorIndex, popef::io::Bytes> derived_;
  std::shared_ptr<std::byte> arena_;
  std::shared_ptr<std::byte> scratch_;
  int64_t scratchBytes_ = 0;  // For each worker.
  std::vector<BoundStep> steps_;
};

}  // namespace poprt::device
