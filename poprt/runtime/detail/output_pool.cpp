#include "poprt/runtime/detail/output_pool.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "popef/io/bytes.hpp"

namespace poprt::runtime::detail {

std::shared_ptr<void> OutputPool::allocate(std::size_t bytes) {
  constexpr std::size_t kSmallestPooled = 32 << 10;
  if (bytes < kSmallestPooled) return popef::io::allocate(bytes);
  // With four sizes to each power of two, an output that grows a little at a time mostly finds a block.
  const std::size_t step = std::bit_floor(bytes) / 4;
  Block block{.bytes = (bytes + step - 1) / step * step};
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(std::views::reverse(spare_), block.bytes, &Block::bytes);
    if (found.base() != spare_.begin()) {
      block.memory = std::move(found->memory);
      spareBytes_ -= block.bytes;
      spare_.erase(std::prev(found.base()));
    }
  }
  if (!block.memory) block.memory = popef::io::allocateLarge(block.bytes);
  void* const data = block.memory.get();
  return {data, [pool = weak_from_this(), block = std::move(block)](void*) mutable {
            if (const auto owner = pool.lock()) owner->giveBack(std::move(block));
          }};
}

void OutputPool::noteRequest(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  // The limit falls by halves, so that small requests between large ones do not empty the pool at once.
  mostSpareBytes_ = std::max(bytes + bytes / 4, mostSpareBytes_ / 2);
  trim();
}

void OutputPool::giveBack(Block block) noexcept try {
  // It never waits: in the child of a fork, the lock's holder may be gone.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  spareBytes_ += spare_.emplace_back(std::move(block)).bytes;
  trim();
} catch (const std::bad_alloc&) {
  return;  // The block is freed instead.
}

void OutputPool::trim() {
  for (; spareBytes_ > mostSpareBytes_; spare_.pop_front()) spareBytes_ -= spare_.front().bytes;
}

}  // namespace poprt::runtime::detail
