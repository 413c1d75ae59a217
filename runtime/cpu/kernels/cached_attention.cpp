// Causal attention on a cache. The heads that share keys go through them together, so the cache is read once.
//
// A prompt is bound by arithmetic, and each task takes a block of queries through the blocked product. A single token
// is bound by reading the cache, and has too few heads to share out evenly. So each task takes a stretch of the keys,
// and the stretches are then combined by the weight that softmax would give each.
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"
#include "runtime/cpu/simd/generation.hpp"

namespace poprt::kernels {
namespace {

class CacheAttender {
 public:
  CacheAttender(const program::CachedAttention& attention, OperandTypes operands)
      : attention_(attention),
        batch_(operands[0].dim(0)),
        queries_(operands[0].dim(1)),
        heads_(operands[0].dim(2)),
        depth_(operands[0].dim(3)),
        keyHeads_(operands[1].dim(1)),
        length_(operands[1].dim(2)),
        sharing_(heads_ / keyHeads_),
        // Smaller blocks skip more of what causality hides, and larger ones pack the keys less often.
        blockQueries_(std::max<int64_t>(1, (length_ > 512 ? kMaxBlockRows : kMaxBlockRows / 3) / sharing_)) {}

  int64_t scratchBytes() const {
    const int64_t partials = batch_ * heads_ * kMostStretches * (depth_ + 1);
    return kFloatBytes * (queries_ == 1 ? sharing_ * length_ + partials
                                        : kProductScratchFloats + blockQueries_ * sharing_ * (length_ + depth_));
  }

  void run(const Buffers& buffers) const {
    const std::span starts(buffers.operand<int64_t>(3), batch_);
    for (const int64_t start : starts) {
      if (start < 0 || start > length_ - queries_)
        fail("{} tokens cannot follow {} in a cache of {}", queries_, start, length_);
    }
    queries_ == 1 ? attendByStretches(buffers, std::ranges::max(starts)) : attendByBlocks(buffers);
  }

 private:
  static constexpr int64_t kMostStretches = 16;
  static constexpr int64_t kShortestStretch = 64;

  Range keysSeenBy(int64_t token) const {
    return {attention_.window > 0 ? std::max<int64_t>(token + 1 - attention_.window, 0) : 0, token + 1};
  }

  /// Scales the scores, and caps them if that is asked for. It returns the scale that is left to apply.
  float capScores(std::span<float> scores) const {
    if (!(attention_.softcap > 0)) return attention_.scale;
    for (float& score : scores) score *= attention_.scale / attention_.softcap;
    simd::floatFunction(Opcode::kTanh)({scores.data()}, scores.data(), std::ssize(scores));
    return attention_.softcap;
  }

  const float* cacheOf(const Buffers& buffers, std::size_t operand, int64_t keyHead, int64_t token) const {
    return buffers.operand(operand) + (keyHead * length_ + token) * depth_;
  }

  void attendByBlocks(const Buffers& buffers) const {
    const int64_t blocks = ceilDiv(queries_, blockQueries_);
    // Late blocks see more keys. With heads outermost, each worker's share has blocks of all sizes.
    base::parallelFor(batch_ * keyHeads_ * blocks, [&](int64_t task, int worker) {
      const int64_t first = (blocks - 1 - task % blocks) * blockQueries_;
      attendBlock(buffers, task / blocks, {first, std::min(first + blockQueries_, queries_)}, buffers.scratch(worker));
    });
  }

  /// `keyHead` counts through the whole batch.
  void attendBlock(const Buffers& buffers, int64_t keyHead, Range queries, float* scratch) const {
    const int64_t start = buffers.operand<int64_t>(3)[keyHead / keyHeads_];
    const Range keys{keysSeenBy(start + queries.begin).begin, start + queries.end};
    const int64_t rows = queries.size() * sharing_;
    const int64_t groupFloats = sharing_ * depth_;
    const int64_t first =
        ((keyHead / keyHeads_ * queries_ + queries.begin) * keyHeads_ + keyHead % keyHeads_) * groupFloats;
    float* const gathered = scratch + kProductScratchFloats;
    float* const scores = gathered + rows * depth_;
    const auto multiplyAll = [&](const Product& product, int64_t columns) {
      for (int64_t row = 0; row < rows; row += kMaxBlockRows)
        multiply(product, {row, std::min(rows, row + kMaxBlockRows)}, {0, columns}, scratch);
    };

    simd::copyRows({buffers.operand(0) + first, heads_ * depth_, gathered, groupFloats, queries.size(), groupFloats});
    const RightMatrix key{.data = cacheOf(buffers, 1, keyHead, keys.begin), .depthStride = 1, .columnStride = depth_};
    multiplyAll({DenseLeftMatrix({gathered, depth_}), key, depth_, scores, keys.size()}, keys.size());
    for (int64_t row = 0; row < rows; ++row) {
      const Range seen = keysSeenBy(start + queries.begin + row / sharing_);
      const std::span all(scores + row * keys.size(), keys.size());
      const std::span visible = all.subspan(seen.begin - keys.begin, seen.size());
      simd::softmax({visible.data(), visible.data(), seen.size()}, {.scale = capScores(visible)});
      std::fill(all.begin(), visible.begin(), 0.0F);
      std::fill(visible.end(), all.end(), 0.0F);
    }
    const RightMatrix value{.data = cacheOf(buffers, 2, keyHead, keys.begin), .depthStride = depth_};
    multiplyAll({DenseLeftMatrix({scores, keys.size()}), value, keys.size(), gathered, depth_}, depth_);
    simd::copyRows({gathered, groupFloats, buffers.result() + first, heads_ * depth_, queries.size(), groupFloats});
  }

  void attendByStretches(const Buffers& buffers, int64_t latestStart) const {
    const int64_t stretches = std::clamp<int64_t>(keysSeenBy(latestStart).size() / kShortestStretch, 1, kMostStretches);
    // For each head of keys and each stretch: the results of its query heads, and then the logarithm of each one's
    // weight.
    float* const partials = buffers.scratch(0) + sharing_ * length_;
    const int64_t partialFloats = sharing_ * (depth_ + 1);
    base::parallelFor(batch_ * keyHeads_ * stretches, [&](int64_t task, int worker) {
      const int64_t keyHead = task / stretches;
      const Range seen = keysSeenBy(buffers.operand<int64_t>(3)[keyHead / keyHeads_]);
      const Range part = share(seen.size(), stretches, task % stretches, 1);
      attendStretch(buffers, keyHead, {seen.begin + part.begin, seen.begin + part.end}, buffers.scratch(worker),
                    partials + task * partialFloats);
    });
    for (int64_t head = 0; head < batch_ * heads_; ++head) {
      const float* const own = partials + head / sharing_ * stretches * partialFloats;
      std::array<float, kMostStretches> weights{};
      for (int64_t stretch = 0; stretch < stretches; ++stretch)
        weights[stretch] = own[stretch * partialFloats + sharing_ * depth_ + head % sharing_];
      simd::softmax({weights.data(), weights.data(), stretches}, {});
      float* const result = buffers.result() + head * depth_;
      std::fill_n(result, depth_, 0.0F);
      for (int64_t stretch = 0; stretch < stretches; ++stretch) {
        const float* const partial = own + stretch * partialFloats + head % sharing_ * depth_;
        for (int64_t index = 0; index < depth_; ++index) result[index] += weights[stretch] * partial[index];
      }
    }
  }

  void attendStretch(const Buffers& buffers, int64_t keyHead, Range keys, float* scores, float* partial) const {
    simd::scoreKeys(buffers.operand(0) + keyHead * sharing_ * depth_, sharing_,
                    {cacheOf(buffers, 1, keyHead, keys.begin), keys.size(), depth_}, scores);
    for (int64_t head = 0; head < sharing_; ++head) {
      const std::span own(scores + head * keys.size(), keys.size());
      partial[sharing_ * depth_ + head] =
          simd::softmax({own.data(), own.data(), keys.size()}, {.scale = capScores(own)}).logarithm();
    }
    simd::weighValues(scores, sharing_, {cacheOf(buffers, 2, keyHead, keys.begin), keys.size(), depth_}, partial);
  }

  program::CachedAttention attention_;
  int64_t batch_;
  int64_t queries_;
  int64_t heads_;
  int64_t depth_;
  int64_t keyHeads_;
  int64_t length_;
  int64_t sharing_;  // How many query heads share a head of keys.
  int64_t blockQueries_;
};

}  // namespace

Kernel prepare(const program::CachedAttention& attention, OperandTypes operands, const TensorType& /*result*/) {
  const CacheAttender attender(attention, operands);
  return {[attender](const Buffers& buffers) { attender.run(buffers); }, attender.scratchBytes()};
}

}  // namespace poprt::kernels
