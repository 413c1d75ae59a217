#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace poprt::compiler {

/// Hands out offsets in one block of memory as a schedule is walked. Each buffer takes the smallest gap that fits.
class ArenaPlanner {
 public:
  explicit ArenaPlanner(int64_t alignment) : alignment_(alignment) {}

  int64_t allocate(int64_t bytes);
  void release(int64_t offset, int64_t bytes);

  /// The size that the block must have.
  int64_t peak() const { return peak_; }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  void addGap(int64_t offset, int64_t bytes);
  void removeGap(Gaps::iterator gap);

  int64_t alignment_;
  int64_t top_ = 0;  // All memory from here on is free, and no gap touches it.
  int64_t peak_ = 0;
  Gaps gaps_;                                     // Offset to size.
  std::set<std::pair<int64_t, int64_t>> bySize_;  // The same gaps, as size and offset.
};

}  // namespace poprt::compiler
