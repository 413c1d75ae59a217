#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace poprt::program {

/// Hands out offsets in one block of memory as a schedule is walked. Each buffer takes the smallest gap that fits.
class ArenaPlanner {
 public:
  explicit ArenaPlanner(int64_t alignment) : alignment_(alignment) {}

  int64_t allocate(int64_t bytes);
  void release(int64_t offset, int64_t bytes);

  /// The size that the block must have.
  int64_t peak() const { return peak_; }

  /// All memory from here on is free.
  int64_t top() const { return top_; }

  /// The offset and the size of the largest free space below the top.
  std::pair<int64_t, int64_t> largestGap() const {
    return bySize_.empty() ? std::pair<int64_t, int64_t>()
                           : std::pair(bySize_.rbegin()->second, bySize_.rbegin()->first);
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  void addGap(int64_t offset, int64_t bytes);
  void removeGap(Gaps::iterator gap);

  int64_t alignment_;
  int64_t top_ = 0;  // No gap touches it.
  int64_t peak_ = 0;
  Gaps gaps_;                                     // Offset to size.
  std::set<std::pair<int64_t, int64_t>> bySize_;  // The same gaps, as size and offset.
};

}  // namespace poprt::program
