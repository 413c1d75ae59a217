#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device/linked_program.hpp"
#include "runtime/kernels/kernel.hpp"

namespace poprt::device {

/// Runs a program's steps in order. All tensor memory is allocated and every address resolved up front.
class CpuExecutor {
 public:
  explicit CpuExecutor(LinkedProgram linked);

  /// As model_runtime::Device::run.
  void run(const model_runtime::Batch& batch);

  /// The tile plan's cycles along the path that the latest run took.
  int64_t plannedCycles(std::size_t model) const;

 private:
  struct BoundStep {
    kernels::Kernel kernel;
    std::vector<const void*> operands;
    void* result;
  };

  void deriveConstants();

  /// Makes each step's kernel for the part of its tensors that is in use.
  void prepareFor(int64_t tokens, int64_t requests);
  std::vector<program::TensorType> typesInUse(const program::Step& step) const;
  std::byte* addressInArena(program::TensorIndex tensor) const;
  const void* addressOf(program::TensorIndex tensor) const;

  LinkedProgram linked_;
  std::unordered_map<program::TensorIndex, popef::io::Bytes> derived_;
  std::shared_ptr<std::byte> arena_;
  std::shared_ptr<std::byte> scratch_;
  int64_t scratchBytes_ = 0;  // For each worker.
  std::vector<BoundStep> steps_;
  std::unordered_map<int64_t, std::optional<bool>> branches_;  // Of the latest run.
  std::vector<program::TensorType> inUse_;                     // For each tensor.
  std::optional<std::pair<int64_t, int64_t>> preparedFor_;
};

}  // namespace poprt::device
