#pragma once

#include "poprt/compiler/ir/constant_pool.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler::cpu {

/// Makes a step of each node, in order, and gives each activation a place in the arena for as long as it is live.
Program schedule(const Graph& graph, ConstantPool& constants);

}  // namespace poprt::compiler::cpu
