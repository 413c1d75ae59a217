#pragma once

#include "poprt/compiler/ir/constant_pool.hpp"
#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler::cpu {

/// Makes a step of each node, in order. It places the activations of a fixed graph, and gives an open one its size
/// program, which also checks `requirements`.
Program schedule(const Graph& graph, ConstantPool& constants, const std::vector<Requirement>& requirements = {});

}  // namespace poprt::compiler::cpu
