#pragma once

#include <atomic>
#include <cstddef>

#include "poprt/server/protocol/refusal.hpp"

namespace poprt::server {

/// Bounds the bytes of all requests and answers that the server holds, from the first that is read to the last that is
/// sent. Small exchanges have the same limit again to themselves, so that large ones cannot shut them out.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

  /// One exchange's part, which is given back at its end.
  class Share {
   public:
    explicit Share(MemoryBudget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { set(0); }

    /// Throws if that is past the budget, and then holds nothing.
    void claim(std::size_t bytes) {
      set(bytes);
      if (pool() <= budget_.limit_) return;
      set(0);
      if (bytes > budget_.limit_)
        refuse(Status::kTooLarge, "{} bytes are past the limit of {} (--max_memory_mb)", bytes, budget_.limit_);
      refuse(Status::kOverloaded, "the requests under way leave no room for {} bytes (--max_memory_mb)", bytes);
    }

    /// For what exists whether or not there is room.
    void set(std::size_t bytes) {
      pool() -= bytes_;
      bytes_ = bytes;
      pool() += bytes_;
    }

   private:
    static constexpr std::size_t kSmall = 64 << 10;

    std::atomic<std::size_t>& pool() { return bytes_ <= kSmall ? budget_.small_ : budget_.large_; }

    MemoryBudget& budget_;
    std::size_t bytes_ = 0;
  };

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> small_ = 0;
  std::atomic<std::size_t> large_ = 0;
};

}  // namespace poprt::server
