// Goes through a class's boxes from the best score down, and keeps each that overlaps no kept one by too much.
#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

struct Box {
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float top, left, bottom, right;
};

/// A run of boxes with an array for each side, so that one box is compared with a vector of them at a time.
class BoxBlock {
 public:
  static constexpr int64_t kBoxes = 32;

  void set(int64_t index, const Box& box) {
    if (index == 0) *this = {};  // Empty boxes overlap nothing.
    top_[index] = box.top;
    left_[index] = box.left;
    bottom_[index] = box.bottom;
    right_[index] = box.right;
  }

  /// Whether the intersection with one of them, over their union, is above the limit.
  bool overlaps(const Box& box, float limit) const {
    const float area = (box.bottom - box.top) * (box.right - box.left);
    int found = 0;
    for (int64_t index = 0; index < kBoxes; ++index) {
      const float height = std::min(box.bottom, bottom_[index]) - std::max(box.top, top_[index]);
      const float width = std::min(box.right, right_[index]) - std::max(box.left, left_[index]);
      const float shared = height * width;
      const float both = area + (bottom_[index] - top_[index]) * (right_[index] - left_[index]) - shared;
      found |= static_cast<int>(std::min(height, width) > 0) & static_cast<int>(shared / both > limit);
    }
    return found != 0;
  }

 private:
  std::array<float, kBoxes> top_{}, left_{}, bottom_{}, right_{};
};

}  // namespace

Kernel prepare(const program::KeptBoxes& /*kept*/, OperandTypes operands, const TensorType& result) {
  const int64_t classes = result.dim(1);
  const int64_t count = result.dim(2);
  const int64_t blocks = ceilDiv(count, BoxBlock::kBoxes);
  const auto suppress = [=, hasThreshold = operands.size() == 5](const Buffers& buffers, int64_t row, int worker) {
    const int64_t most = *buffers.operand<int64_t>(2);
    const float overlap = *buffers.operand(3);
    if (std::isnan(overlap) || overlap < 0 || overlap > 1) fail("iou_threshold must be from 0 to 1, not {}", overlap);
    const float* scores = buffers.operand(1) + row * count;
    auto* keptBoxes = buffers.scratch<BoxBlock>(worker);
    auto* const candidates = reinterpret_cast<int64_t*>(keptBoxes + blocks);
    int64_t* end = candidates;
    for (int64_t index = 0; index < count; ++index) {
      if (hasThreshold ? scores[index] > *buffers.operand(4) : !std::isnan(scores[index])) *end++ = index;
    }
    // A heap, since few of the candidates may be looked at.
    const auto isWorse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(candidates, end, isWorse);

    int64_t* positions = buffers.result<int64_t>() + row * count;
    int64_t kept = 0;
    while (end != candidates && kept < most) {
      std::pop_heap(candidates, end--, isWorse);
      const Box box(buffers.operand(0) + (row / classes * count + *end) * 4);
      if (std::any_of(keptBoxes, keptBoxes + ceilDiv(kept, BoxBlock::kBoxes),
                      [&](const BoxBlock& block) { return block.overlaps(box, overlap); }))
        continue;
      keptBoxes[kept / BoxBlock::kBoxes].set(kept % BoxBlock::kBoxes, box);
      positions[kept++] = *end;
    }
    std::fill(positions + kept, positions + count, -1);
  };
  return {[suppress, rows = result.countBefore(2)](const Buffers& buffers) {
            base::parallelFor(rows, [&](int64_t row, int worker) { suppress(buffers, row, worker); });
          },
          static_cast<int64_t>(blocks * sizeof(BoxBlock) + count * sizeof(int64_t))};
}

}  // namespace poprt::kernels
