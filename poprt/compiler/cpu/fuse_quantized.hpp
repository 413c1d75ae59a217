#pragma once

#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::cpu {

/// Keeps a quantised model's activations in bytes: each product of bytes takes in the scaling, rounding and residual
/// that follow it. The weights must have been packed, and no value may be float16.
Graph fuseQuantized(Graph graph);

}  // namespace poprt::compiler::cpu
