#pragma once

#include <string>
#include <utility>
#include <vector>

#include "poprt/compiler/ir/graph.hpp"
#include "runtime/program/program.hpp"

namespace poprt::compiler {

struct Schedule {
  Program program;
  std::vector<std::pair<std::string, Constant>> constants;  // Under the names that the program knows them by.
};

/// Makes a step of each node, in order, and gives each activation a place in the arena for as long as it is live.
Schedule scheduleForCpu(const Graph& graph);

}  // namespace poprt::compiler
