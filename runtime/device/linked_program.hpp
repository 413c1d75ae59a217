// Joins the parts of an archive into something that can run, and checks that they agree.
#pragma once

#include <memory>
#include <vector>

#include "popef/Model.hpp"
#include "runtime/program/program.hpp"

namespace poprt::device {

struct LinkedProgram {
  std::shared_ptr<const popef::Model> model;  // Keeps the constants mapped.
  program::Program program;
  std::vector<const void*> constants;  // For each of the program's tensors; null for those in the arena.
};

LinkedProgram link(std::shared_ptr<const popef::Model> model);

/// Checks the tensor data against its checksums, in parallel. A Reader has checked all other blobs.
void verifyWeights(const popef::Model& model);

}  // namespace poprt::device
