#include "runtime/cpu/slots.hpp"

#include <algorithm>
#include <bit>

#include "popef/io/bytes.hpp"
#include "runtime/cpu/workspace.hpp"

namespace poprt::cpu {

// Pages that are never touched cost nothing, so rounding up wastes little, and it leaves `append` room to grow.
SlotPool::Slot SlotPool::allocate(int64_t bytes, uint64_t limit) {
  constexpr int64_t kCacheLineBytes = 64;
  checkMemoryLimit(held_ + bytes, limit);
  const int sizeClass = std::bit_width(static_cast<uint64_t>(std::max(bytes, kCacheLineBytes) - 1));
  std::shared_ptr<Buffer> buffer;
  if (auto& spare = spare_[sizeClass]; spare.empty()) {
    buffer = std::make_shared<Buffer>(popef::io::allocateLarge(std::size_t{1} << sizeClass), sizeClass);
  } else {
    buffer = std::move(spare.back());
    spare.pop_back();
  }
  held_ += buffer->used = bytes;
  buffer->request = request_;
  return {buffer->memory.get(), bytes, std::move(buffer)};
}

SlotPool::Slot SlotPool::append(const Slot& first, const Slot& second, uint64_t limit) {
  const int64_t bytes = first.bytes + second.bytes;
  Slot joined = first;
  if (first.buffer && first.buffer->used == first.bytes && bytes <= int64_t{1} << first.buffer->sizeClass) {
    checkMemoryLimit(held_ + second.bytes, limit);
    held_ += second.bytes;
    joined.bytes = joined.buffer->used = bytes;
  } else {
    joined = allocate(bytes, limit);
    std::copy_n(first.data, first.bytes, joined.room());
  }
  std::copy_n(second.data, second.bytes, joined.room() + first.bytes);
  return joined;
}

void SlotPool::release(Slot& slot) {
  if (slot.buffer.use_count() == 1) {
    held_ -= slot.buffer->used;
    spare_[slot.buffer->sizeClass].push_back(std::move(slot.buffer));
  }
  slot = {};
}

void SlotPool::endRequest() {
  for (auto& spare : spare_) std::erase_if(spare, [&](const auto& buffer) { return buffer->request != request_; });
  ++request_;
  held_ = 0;
}

}  // namespace poprt::cpu
