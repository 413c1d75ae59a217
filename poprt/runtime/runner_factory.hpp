#pragma once

#include <memory>
#include <string>

#include "poprt/executable.hpp"
#include "poprt/runtime/runtime_config.hpp"

namespace poprt::runtime {

/// The runner that `config.runnerType` names or, if that is the default, the one that the archive calls for.
std::unique_ptr<BaseRunner> makeRunner(const std::string& popefPath, const RuntimeConfig& config = RuntimeConfig());
std::unique_ptr<BaseRunner> makeRunner(const std::shared_ptr<Executable>& executable,
                                       const RuntimeConfig& config = RuntimeConfig());

/// A PackRunner, with the settings that a RuntimeConfig has no room for.
std::unique_ptr<BaseRunner> makeRunner(const std::string& popefPath, const PackRunnerConfig& config);
std::unique_ptr<BaseRunner> makeRunner(const std::shared_ptr<Executable>& executable, const PackRunnerConfig& config);

}  // namespace poprt::runtime
