#pragma once

#include <vector>

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::onnx {

/// Decision trees as ONNX has them. A node may have several parents.
struct Trees {
  enum class Mode { kLessOrEqual, kLess, kGreaterOrEqual, kGreater, kEqual, kNotEqual, kLeaf };

  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  struct Node {
    Mode mode = Mode::kLeaf;
    bool nanIsTrue = false;
    int64_t feature = 0;
    double threshold = 0;
    int64_t ifTrue = 0;
    int64_t ifFalse = 0;
    std::vector<Vote> votes;
  };

  std::vector<Node> nodes;
  Shape roots;
};

/// The primitive on float32 or float64 features [N, F]. It fills in the depth, and refuses a cycle or a stray index.
Value emitForest(Builder& graph, Forest forest, Value features, Trees trees);

}  // namespace poprt::compiler::onnx
