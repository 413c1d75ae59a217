// Joins the parts of an archive into something that can run, and checks that they agree.
#pragma once

#include <memory>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/device.hpp"
#include "runtime/program/invocation.hpp"
#include "runtime/simulator/executor.hpp"

namespace poprt::device {

struct LinkedProgram {
  std::shared_ptr<const popef::Model> model;  // Keeps the constants mapped.
  program::Program program;
  std::vector<const void*> constants;  // For each of the program's tensors; null unless a blob holds it.
};

LinkedProgram link(std::shared_ptr<const popef::Model> model);

/// Checks the tensor data against its checksums, in parallel. A Reader has checked all other blobs.
void verifyWeights(const popef::Model& model);

/// Reads a tile plan's constants in their plain layout. The archive stores each weight once, which may be as the CPU's
/// kernels want it. The model must outlive the reader.
simulator::Executor::ConstantReader plainConstantsOf(const popef::Model& model);

/// Throws unless the batch has a buffer for each tensor of its model. The result points into the batch.
program::Invocation invocationOf(const program::Program& program, const model_runtime::Batch& batch);

}  // namespace poprt::device
