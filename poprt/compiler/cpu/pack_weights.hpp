#pragma once

#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/plan/constant_pool.hpp"

namespace poprt::compiler {

/// Lays constant matmul and convolution weights out in panels, as the CPU kernels read them.
Graph packWeights(Graph source, ConstantPool& constants);

}  // namespace poprt::compiler
