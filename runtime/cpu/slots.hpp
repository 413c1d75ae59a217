// The tensors that outlive a segment. Their sizes are not known ahead, so no arena can place them.
#pragma once

#include <array>
#include <memory>
#include <vector>

namespace poprt::cpu {

/// Hands out their memory, and keeps what comes back for the rest of the request and for the next.
class SlotPool {
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    int sizeClass = 0;  // It holds 2 to the power of this many bytes.
    int64_t used = 0;   // The most that any slot sees of it.
    uint64_t request = 0;
  };

 public:
  /// One tensor's bytes, which never change. Slots may share a buffer, and then one's bytes are the start of another's.
  struct Slot {
    const std::byte* data = nullptr;
    int64_t bytes = -1;
    std::shared_ptr<Buffer> buffer;  // A constant has none.

    /// For whoever has just allocated it.
    std::byte* room() const { return buffer->memory.get(); }
  };

  /// Each throws if the slots would then hold more than the limit.
  Slot allocate(int64_t bytes, uint64_t limit);
  Slot append(const Slot& first, const Slot& second, uint64_t limit);

  void release(Slot& slot);

  int64_t heldBytes() const { return held_; }

  /// Frees what the request has had no use for.
  void endRequest();

 private:
  std::array<std::vector<std::shared_ptr<Buffer>>, 64> spare_;  // For each size class.
  int64_t held_ = 0;
  uint64_t request_ = 0;
};

}  // namespace poprt::cpu
