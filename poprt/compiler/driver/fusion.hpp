// What sets the compiling of fused models apart from that of one.
#pragma once

#include <span>

#include "poprt/compiler/driver/job.hpp"
#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::driver {

/// "graph<index>/"
std::string fusionPrefix(std::size_t index);

/// Each model's own options, with only those of the shape settings that concern it. Throws if one concerns no model.
std::vector<CompilerOptions> optionsForEach(std::span<const Source> sources, CompilerOptions shared);

void addPrefix(const std::string& prefix, Graph& graph);

}  // namespace poprt::compiler::driver
