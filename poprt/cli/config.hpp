// A --config_yaml file, whose keys are flags without their dashes.
#pragma once

#include <string>
#include <vector>

#include "poprt/cli/commands.hpp"

namespace poprt::cli {

struct Config {
  struct Setting {
    std::string key;
    std::vector<std::string> values;  // As they would follow the flag.
  };
  std::vector<Setting> settings;
  std::vector<FusedModelFlags> fusedModels;
};

Config readConfig(const std::string& path);

/// Throws if this is a flag of Graphcore's PopRT that we lack. It may be followed by `=` and a value.
void refuseIfLacking(std::string_view flag);

}  // namespace poprt::cli
