#include "runtime/base/cpu_quota.hpp"

#include <algorithm>
#include <climits>
#include <fstream>

#include "runtime/base/integers.hpp"
#include "runtime/base/text.hpp"

namespace poprt::base {
namespace {

/// Of one cgroup. No quota is written as "max" in version 2, and as -1 in version 1.
std::optional<int> quotaIn(const std::string& folder) {
  std::string quota;
  std::string period;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  const int64_t allowed = parseNumber<int64_t>(quota).value_or(0);
  const int64_t within = parseNumber<int64_t>(period).value_or(0);
  if (allowed <= 0 || within <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(ceilDiv(allowed, within), INT_MAX));
}

}  // namespace

std::optional<int> cpuQuota(const std::string& root) {
  std::optional<int> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. That of version 2 has no controllers.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ','), "cpu") == 0) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      if (const std::optional<int> quota = quotaIn(mount + path)) least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

}  // namespace poprt::base
