#include "runtime/program/arena.hpp"

#include <map>

#include "tests/support/basics.hpp"

namespace poprt::test {
namespace {

using program::ArenaPlanner;

TEST(ArenaPlanner, NeverOverlapsAndGetsAllMemoryBack) {
  Random random;
  ArenaPlanner arena(64);
  std::vector<std::pair<int64_t, int64_t>> live;
  for (int step = 0; step < 3000 || !live.empty(); ++step) {
    if (step < 3000 && (live.empty() || random.flip())) {
      const int64_t bytes = random.between(1, 1000);
      const int64_t offset = arena.allocate(bytes);
      ASSERT_EQ(offset % 64, 0);
      ASSERT_LE(offset + bytes, arena.peak());
      for (const auto& [start, size] : live) ASSERT_TRUE(offset + bytes <= start || start + size <= offset);
      live.emplace_back(offset, bytes);
    } else {
      const auto chosen = live.begin() + random.between(0, std::ssize(live) - 1);
      arena.release(chosen->first, chosen->second);
      live.erase(chosen);
    }
  }
  EXPECT_EQ(arena.allocate(arena.peak()), 0);
}

}  // namespace
}  // namespace poprt::test
