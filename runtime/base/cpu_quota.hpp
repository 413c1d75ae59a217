#pragma once

#include <optional>
#include <string>

namespace poprt::base {

/// How many CPUs' worth of time the process may use, rounded up: the least quota of its cgroup and of all above it, in
/// either version of cgroups. Nothing if none has one. `root` is where /proc and /sys are.
std::optional<int> cpuQuota(const std::string& root = "");

}  // namespace poprt::base
