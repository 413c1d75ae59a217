#pragma once

#include <deque>
#include <memory>
#include <mutex>

namespace poprt::runtime::detail {

/// Gives large outputs the memory of earlier ones that their callers have let go of. New memory would cost a page fault
/// for each 4 KiB, which is more than it takes to write them.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  /// The memory may outlive the pool.
  std::shared_ptr<void> allocate(std::size_t bytes);

  /// From now on, the pool keeps no more than a request with outputs of this size could use.
  void noteRequest(std::size_t bytes);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes = 0;
  };

  void giveBack(Block block) noexcept;
  void trim();

  std::mutex mutex_;
  std::deque<Block> spare_;  // The latest comes last.
  std::size_t spareBytes_ = 0;
  std::size_t mostSpareBytes_ = 0;
};

}  // namespace poprt::runtime::detail
