#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::cpu {

/// Takes a batch of large images through a run of convolutions one image at a time, so that what lies between them
/// stays in the CPU's cache.
Graph splitBatches(Graph source);

}  // namespace poprt::compiler::cpu
