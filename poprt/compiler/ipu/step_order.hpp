#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::ipu {

struct SearchLimits {
  double seconds;
  int64_t moves;
};

/// Reorders the steps if that lowers the peak of live memory. Each move draws on `limits`, and so does the time.
Graph orderForMemory(Graph graph, SearchLimits& limits);

}  // namespace poprt::compiler::ipu
