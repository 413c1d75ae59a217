// A --config_yaml file, whose keys are flags without their dashes.
#pragma once

#include <string>
#include <vector>

#include "poprt/cli/poprt_form/command.hpp"

namespace poprt::cli::poprt_form {

/// One key and its value. Which of the two readings is right depends on the flag.
struct Setting {
  std::string key;
  formats::Literal value;

  /// From one value or a list of them.
  std::vector<std::string> asWords() const;

  /// From a mapping, or from words of the form NAME=VALUE. A name without a value is left out.
  Assignments asAssignments() const;
};

struct Config {
  std::vector<Setting> settings;
  std::vector<FusedModelFlags> fusedModels;
};

Config readConfig(const std::string& path);

}  // namespace poprt::cli::poprt_form
