#pragma once

#include <string>
#include <vector>

namespace poprt::compiler::onnx {

/// Ways to keep a model open that each make it refuse some requests. An import starts with the plainest, and others are
/// tried only if it fails.
struct Assumptions {
  /// For each `If` whose condition follows from open sizes and decides a rank, in order: the way it goes.
  std::vector<bool> conditions;
  bool floatsAreExact = false;  // As in float_sizes.hpp.
  bool outputsHaveDeclaredRanks = true;

  // What an import has met.
  std::vector<std::string> branchNodes;  // One for each condition that it has used.
  bool metFloatSizes = false;
  std::size_t progress = 0;  // The nodes, and then the outputs, that it has got through.

  bool assumeCondition(const std::string& node) {
    if (branchNodes.size() == conditions.size()) conditions.push_back(true);
    branchNodes.push_back(node);
    return conditions[branchNodes.size() - 1];
  }
};

}  // namespace poprt::compiler::onnx
