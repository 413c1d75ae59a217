// Products with weights of a few bits. They are never widened but for a slice that stays in the L1 cache.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"
#include "runtime/cpu/simd/generation.hpp"

namespace poprt::kernels {
namespace {

using simd::RoundedGroup;

class BlockMultiplier {
 public:
  BlockMultiplier(const program::BlockMatMul& product, OperandTypes operands)
      : product_(product),
        depth_(operands[0].dim(-1)),
        rows_(operands[0].count() / depth_),
        blocks_(operands[2].dim(1)),
        scalesAreHalved_(operands[2].element == DataType::U16),
        roundsLeft_(product.mayRoundLeft && product.blockSize >= RoundedGroup::kSize),
        groups_(blocks_ * product.blockSize / RoundedGroup::kSize),
        rowBlocks_(ceilDiv(rows_, kMaxBlockRows)),
        taskColumns_(roundsLeft_ ? 2 * program::kPanelWidth : kRightBufferColumns) {}

  /// The rounded rows are shared, and lie in the first worker's.
  int64_t scratchBytes() const {
    return roundsLeft_ ? rows_ * groups_ * static_cast<int64_t>(sizeof(RoundedGroup))
                       : kProductScratchFloats * kFloatBytes;
  }

  void run(const Buffers& buffers) const {
    const simd::BlockWeights weights{.codes = buffers.operand<uint8_t>(1),
                                     .scales = buffers.operands[2],
                                     .zeros = buffers.operands.size() > 3 ? buffers.operand(3) : nullptr,
                                     .scalesAreHalved = scalesAreHalved_,
                                     .bits = product_.bits,
                                     .blockSize = product_.blockSize,
                                     .blocks = blocks_};
    auto* const rounded = buffers.scratch<RoundedGroup>(0);
    base::parallelForRanges(roundsLeft_ ? rows_ : 0, base::grainFor(2 * depth_), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row)
        simd::roundRow(buffers.operand(0) + row * depth_, depth_, product_.bits,
                       std::span(rounded + row * groups_, groups_));
    });
    // A worker's tasks are neighbouring columns, so it reads its part of the weights as one stream.
    const int64_t columnBlocks = ceilDiv(product_.columns, taskColumns_);
    base::parallelFor(rowBlocks_ * columnBlocks, [&](int64_t task, int worker) {
      const Range rows = share(rows_, rowBlocks_, task / columnBlocks, 1);
      const int64_t first = task % columnBlocks * taskColumns_;
      const Range columns{first, std::min(first + taskColumns_, product_.columns)};
      if (!roundsLeft_) return multiplyWidened(buffers, weights, rows, columns, buffers.scratch(worker));
      simd::multiplyBlocks({weights, rounded + rows.begin * groups_, rows.size(), columns,
                            buffers.result() + rows.begin * product_.columns, product_.columns});
    });
  }

 private:
  void multiplyWidened(const Buffers& buffers, const simd::BlockWeights& weights, Range rows, Range columns,
                       float* scratch) const {
    // The widest tile's panels then take 24 KiB.
    constexpr int64_t kSliceDepth = 96;
    constexpr int64_t kSliceFloats = kSliceDepth * program::kPanelWidth;
    float* const panels = scratch + kMaxBlockRows * kBufferStride;
    const DenseLeftMatrix matrix({buffers.operand(0), depth_});
    for (int64_t start = 0; start < depth_; start += kSliceDepth) {
      const Range depth{start, std::min(start + kSliceDepth, depth_)};
      for (int64_t panel = 0; panel * program::kPanelWidth < columns.size(); ++panel) {
        simd::widenBlocks(weights, columns.begin / program::kPanelWidth + panel, {start, roundUp(depth.end, 16)},
                          panels + panel * kSliceFloats);
      }
      const Rows left = matrix.slice(rows, depth, scratch);
      simd::multiplyPanels({.left = left.data,
                            .leftStride = left.stride,
                            .panels = panels,
                            .panelStride = kSliceFloats,
                            .upcoming = panels,
                            .upcomingStride = kSliceFloats,
                            .result = buffers.result() + rows.begin * product_.columns + columns.begin,
                            .resultStride = product_.columns,
                            .rows = rows.size(),
                            .columns = columns.size(),
                            .depth = depth.size(),
                            .accumulate = start > 0});
    }
  }

  program::BlockMatMul product_;
  int64_t depth_;
  int64_t rows_;
  int64_t blocks_;
  bool scalesAreHalved_;
  bool roundsLeft_;
  int64_t groups_;  // Of a row.
  int64_t rowBlocks_;
  int64_t taskColumns_;
};

}  // namespace

Kernel prepare(const program::BlockMatMul& product, OperandTypes operands, const TensorType& /*result*/) {
  const BlockMultiplier multiplier(product, operands);
  return {[multiplier](const Buffers& buffers) { multiplier.run(buffers); }, multiplier.scratchBytes()};
}

}  // namespace poprt::kernels
