#pragma once

#include <vector>

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::ipu {

enum class CodeUse {
  kOwn,
  kReused,  // It is in a later instance of an outlined block.
  kCall,    // It copies an activation into or out of a block.
};

struct OutlinedGraph {
  Graph graph;
  std::vector<CodeUse> code;  // For each node.
};

struct OutlineSettings {
  float leastStepsSaved;
  bool copiesJustInTime;  // Or else all on entering and leaving.
};

/// Finds blocks of steps that follow one another and differ only in the tensors that they take, and makes each a call.
OutlinedGraph outline(Graph graph, const OutlineSettings& settings);

}  // namespace poprt::compiler::ipu
