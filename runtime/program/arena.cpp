#include "runtime/program/arena.hpp"

#include <algorithm>

#include "runtime/base/integers.hpp"

namespace poprt::program {

int64_t ArenaPlanner::allocate(int64_t bytes) {
  bytes = roundUp(bytes, alignment_);
  if (bytes == 0) return 0;
  const auto best = bySize_.lower_bound({bytes, 0});
  if (best == bySize_.end()) {
    top_ += bytes;
    peak_ = std::max(peak_, top_);
    return top_ - bytes;
  }
  const auto [size, offset] = *best;
  removeGap(gaps_.find(offset));
  if (size > bytes) addGap(offset + bytes, size - bytes);
  return offset;
}

void ArenaPlanner::release(int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  int64_t end = offset + roundUp(bytes, alignment_);
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end += after->second;
    removeGap(after);
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    if (const auto before = std::prev(next); before->first + before->second == offset) {
      offset = before->first;
      removeGap(before);
    }
  }
  if (end == top_) {
    top_ = offset;
  } else {
    addGap(offset, end - offset);
  }
}

void ArenaPlanner::addGap(int64_t offset, int64_t bytes) {
  gaps_.emplace(offset, bytes);
  bySize_.emplace(bytes, offset);
}

void ArenaPlanner::removeGap(Gaps::iterator gap) {
  bySize_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

}  // namespace poprt::program
