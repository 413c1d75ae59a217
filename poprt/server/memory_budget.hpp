#pragma once

#include <atomic>
#include <cstddef>

#include "poprt/server/protocol/refusal.hpp"

namespace poprt::server {

/// Bounds the bytes of all requests and answers that the server holds, from the first that is read to the last that is
/// sent.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

  /// One request's part, which is given back at its end.
  class Share {
   public:
    explicit Share(MemoryBudget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { budget_.used_ -= bytes_; }

    /// Throws if that is past the budget. Small requests may go to twice the limit, so that large ones cannot shut them
    /// out.
    void growTo(std::size_t bytes) {
      constexpr std::size_t kSmall = 64 << 10;
      add(bytes - bytes_);
      if (budget_.used_ > (bytes <= kSmall ? 2 : 1) * budget_.limit_)
        refuse(Status::kOverloaded, "the requests under way already take {} bytes (--max_memory_mb)", budget_.limit_);
    }

    /// For an answer, which exists whether or not there is room.
    void add(std::size_t bytes) {
      bytes_ += bytes;
      budget_.used_ += bytes;
    }

   private:
    MemoryBudget& budget_;
    std::size_t bytes_ = 0;
  };

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace poprt::server
