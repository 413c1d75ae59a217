#pragma once

#include "poprt/compiler/ir/graph.hpp"
#include "poprt/compiler/plan/constant_pool.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler {

/// Makes a step of each node, in order, and gives each activation a place in the arena for as long as it is live.
Program scheduleForCpu(const Graph& graph, ConstantPool& constants);

}  // namespace poprt::compiler
