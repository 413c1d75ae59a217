#include "runtime/base/cpu_quota.hpp"

#include "tests/support/basics.hpp"

namespace poprt::test {
namespace {

TEST(CpuQuota, IsTheLeastOfAllCgroupsAbove) {
  const Folder root;
  EXPECT_EQ(base::cpuQuota(root / ""), std::nullopt);

  root.write("proc/self/cgroup", "0::/pods/a:b/container\n");
  root.write("sys/fs/cgroup/pods/a:b/container/cpu.max", "max 100000\n");
  EXPECT_EQ(base::cpuQuota(root / ""), std::nullopt);
  root.write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "250000 100000\n");
  EXPECT_EQ(base::cpuQuota(root / ""), 3);

  // Version 1, as in a container that sees its own cgroup as the root.
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(base::cpuQuota(root / ""), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(base::cpuQuota(root / ""), 2);
}

}  // namespace
}  // namespace poprt::test
