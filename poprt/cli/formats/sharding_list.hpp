#pragma once

#include <string>
#include <vector>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::cli::formats {

/// Reads PopRT's YAML list of node, device and stage.
std::vector<compiler::ShardingCut> readShardingCuts(const std::string& path);

}  // namespace poprt::cli::formats
