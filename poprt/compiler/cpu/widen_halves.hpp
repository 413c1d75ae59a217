#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::cpu {

/// Holds float16 activations as float32 that is rounded wherever float16 would have been stored. The values are the
/// same, and the CPU's kernels need no conversions. Packed weights and gathered tables stay float16.
Graph widenHalves(const Graph& source);

}  // namespace poprt::compiler::cpu
