// Each task takes a block of queries of one head through both products, so its scores never leave the cache.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {
namespace {

/// The tokens of one row of a batch, or of one request of a pack.
struct Sequence {
  Range queries;
  Range keys;
  int64_t item;  // Its position along the first axis of the masks.
};

class Attender {
 public:
  /// `most` is the largest shape of the scores: [batch, heads, queries, keys]. The operands from `firstMask` on,
  /// if there are any, are the additive mask and the flags of the scores to keep.
  Attender(const program::Attention& attention, OperandTypes operands, const Shape& most, std::size_t firstMask)
      : attention_(attention),
        heads_(most[1]),
        keyDepth_(operands[1].dim(-1)),
        valueDepth_(operands[2].dim(-1)),
        mostKeys_(most[3]),
        firstMask_(firstMask) {
    for (const TensorType& mask : operands.subspan(firstMask))
      maskStrides_.push_back(View::broadcast(mask.shape, most).strides);
    constexpr int64_t kScoreFloats = int64_t{64} * 1024;
    constexpr int64_t kMinBlockRows = 24;
    const int64_t maxRows = std::clamp(kScoreFloats / std::max<int64_t>(mostKeys_, 1), kMinBlockRows, kMaxBlockRows);
    blocks_ = std::max<int64_t>(1, ceilDiv(most[2], maxRows));
    blockRows_ = ceilDiv(most[2], blocks_);
  }

  int64_t scratchBytes() const { return (kProductScratchFloats + blockRows_ * mostKeys_) * kFloatBytes; }

  void run(const Buffers& buffers, int64_t sequences, const auto& sequenceAt) const {
    base::parallelFor(sequences * heads_ * blocks_, [&](int64_t task, int worker) {
      attend(buffers, sequenceAt(task / blocks_ / heads_), task / blocks_ % heads_, task % blocks_ * blockRows_,
             buffers.scratch(worker));
    });
  }

 private:
  void attend(const Buffers& buffers, const Sequence& sequence, int64_t head, int64_t firstQuery,
              float* scratch) const {
    const Range rows{0, std::min(blockRows_, sequence.queries.size() - firstQuery)};
    if (rows.end <= 0) return;
    const int64_t keys = sequence.keys.size();
    const int64_t queryRow = (sequence.queries.begin + firstQuery) * heads_ + head;
    const int64_t keyRow = sequence.keys.begin * heads_ + head;
    float* scores = scratch + kProductScratchFloats;

    const DenseLeftMatrix query({buffers.operand(0) + queryRow * keyDepth_, heads_ * keyDepth_});
    const RightMatrix key{
        .data = buffers.operand(1) + keyRow * keyDepth_, .depthStride = 1, .columnStride = heads_ * keyDepth_};
    multiply({query, key, keyDepth_, scores, keys}, rows, {0, keys}, scratch);

    for (int64_t row = 0; row < rows.end; ++row) {
      const auto maskRow = [&](std::size_t mask) -> const float* {
        if (mask >= maskStrides_.size()) return nullptr;
        const Shape& strides = maskStrides_[mask];
        return buffers.operand(firstMask_ + mask) + sequence.item * strides[0] + head * strides[1] +
               (firstQuery + row) * strides[2];
      };
      if (const float* keep = maskRow(1)) {
        float* own = scores + row * keys;
        for (int64_t column = 0; column < keys; ++column) own[column] = keep[column] != 0 ? own[column] : 0.0F;
      }
      simd::softmax({scores + row * keys, scores + row * keys, keys},
                    {attention_.scale, maskRow(0), attention_.nanToZero, attention_.stable});
    }

    const DenseLeftMatrix weights({scores, keys});
    const RightMatrix value{.data = buffers.operand(2) + keyRow * valueDepth_, .depthStride = heads_ * valueDepth_};
    multiply({weights, value, keys, buffers.result() + queryRow * valueDepth_, heads_ * valueDepth_}, rows,
             {0, valueDepth_}, scratch);
  }

  program::Attention attention_;
  int64_t heads_;
  int64_t keyDepth_;
  int64_t valueDepth_;
  int64_t mostKeys_;
  std::size_t firstMask_;
  std::vector<Shape> maskStrides_;
  int64_t blocks_;
  int64_t blockRows_;
};

}  // namespace

Kernel prepare(const program::Attention& attention, OperandTypes operands, const TensorType& result) {
  const int64_t batch = result.dim(0);
  const int64_t queries = result.dim(1);
  const int64_t keys = operands[1].dim(1);
  const Attender attender(attention, operands, {batch, result.dim(2), queries, keys}, 3);
  const auto run = [=](const Buffers& buffers) {
    attender.run(buffers, batch, [&](int64_t item) {
      return Sequence{{item * queries, (item + 1) * queries}, {item * keys, (item + 1) * keys}, item};
    });
  };
  return {run, attender.scratchBytes()};
}

Kernel prepare(const program::PackedAttention& packed, OperandTypes operands, const TensorType& result) {
  const int64_t longest = packed.longest;
  const int64_t slots = operands[3].count();
  const int64_t tokens = result.dim(0);
  const int64_t tokenFloats = result.countFrom(1);
  const Attender attender(packed.each, operands, {1, result.dim(1), longest, longest}, 6);
  const auto run = [=](const Buffers& buffers) {
    const auto* starts = buffers.operand<int32_t>(3);
    const auto* lengths = buffers.operand<int32_t>(4);
    int64_t requests = 0;
    int64_t end = 0;
    for (; requests < slots && starts[requests] == end; end += lengths[requests++]) {
      if (lengths[requests] < 0 || lengths[requests] > std::min(longest, tokens - end))
        fail("a request does not lie in the pack");
    }
    std::fill(buffers.result() + end * tokenFloats, buffers.result() + tokens * tokenFloats, 0.0F);
    attender.run(buffers, requests, [&](int64_t request) {
      const Range own{starts[request], int64_t{starts[request]} + lengths[request]};
      return Sequence{own, own, 0};
    });
  };
  return {run, attender.scratchBytes()};
}

}  // namespace poprt::kernels
