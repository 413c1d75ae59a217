// Joins the parts of an archive into something that can run, and checks that they agree.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "popef/Model.hpp"
#include "poprt/device.hpp"
#include "runtime/program/program.hpp"

namespace poprt::device {

/// A model's tensor data by name.
class TensorBlobs {
 public:
  explicit TensorBlobs(const popef::Model& model);
  const popef::TensorReader& at(const std::string& name) const;

 private:
  std::unordered_map<std::string_view, const popef::TensorReader*> blobs_;
};

struct LinkedProgram {
  std::shared_ptr<const popef::Model> model;  // Keeps the constants mapped.
  program::Program program;
  std::vector<const void*> constants;  // For each of the program's tensors; null unless a blob holds it.
};

LinkedProgram link(std::shared_ptr<const popef::Model> model);

/// Checks the tensor data against its checksums, in parallel. A Reader has checked all other blobs.
void verifyWeights(const popef::Model& model);

/// Throws unless the batch has a buffer for each tensor of its model.
program::ModelRanges modelOf(const program::Program& program, const model_runtime::Batch& batch);

}  // namespace poprt::device
