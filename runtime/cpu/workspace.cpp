#include "runtime/cpu/workspace.hpp"

#include <algorithm>
#include <utility>

#include "popef/io/bytes.hpp"

namespace poprt::cpu {

void Workspace::Block::reserve(int64_t needed) {
  if (memory && bytes >= needed) return;
  // Fresh pages are slow to touch, and those that are never touched cost nothing. So what grows once gets room to
  // spare.
  const int64_t size = memory ? needed + needed / 2 : needed;
  *this = {};  // The old memory goes first.
  *this = {popef::io::allocateLarge(size), size};
}

// Fresh pages are slow to touch, so memory is kept while it is less than twice what a recent request has needed.
std::optional<int64_t> Workspace::shrinkFor(int64_t arenaBytes) {
  constexpr int64_t kAlwaysKept = int64_t{4} << 20;
  recentArenaBytes_[requests_++ % recentArenaBytes_.size()] = arenaBytes;
  const int64_t needed = std::max(std::ranges::max(recentArenaBytes_), kAlwaysKept);
  if (arena.bytes / 2 <= needed) return std::nullopt;
  arena = scratch = {};
  return needed;
}

void checkMemoryLimit(int64_t bytes, uint64_t limit) {
  if (std::cmp_greater(bytes, limit))
    fail("the request needs {} bytes, which is past the limit of {} (maxRequestBytes)", bytes, limit);
}

}  // namespace poprt::cpu
