#pragma once

#include <array>
#include <memory>
#include <new>
#include <optional>

#include "runtime/base/fail.hpp"

namespace poprt::cpu {

/// The memory that a plan writes.
class Workspace {
 public:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;

    /// Loses the contents if it grows.
    void reserve(int64_t needed);
  };

  /// Notes what a request needs. If that and the latest others need far less than there is, it gives the memory back,
  /// and returns the most that they need.
  std::optional<int64_t> shrinkFor(int64_t arenaBytes);

  Block arena;
  Block scratch;

 private:
  std::array<int64_t, 8> recentArenaBytes_{};
  std::size_t requests_ = 0;
};

void checkMemoryLimit(int64_t bytes, uint64_t limit);

/// The device still works after it has run out of memory, so that must not look like a fault.
decltype(auto) withMemoryErrors(const auto& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail("not enough memory for the request");
  }
}

}  // namespace poprt::cpu
