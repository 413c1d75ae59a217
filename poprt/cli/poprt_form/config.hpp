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

}  // namespace poprt::cli
