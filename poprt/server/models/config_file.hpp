// Triton's config.pbtxt.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "poprt/server/protocol/model_config.pb.h"

namespace poprt::server {

struct ConfigFile {
  inference::ModelConfig config;
  std::vector<std::string> ignored;  // For example "instance_group (line 7)".
};

/// Throws, with the line, for text that is not a configuration; and for a setting that cannot be ignored or honoured.
ConfigFile parseConfigFile(std::string_view text);

}  // namespace poprt::server
