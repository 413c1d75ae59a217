// Each task takes a block of queries of one head through both products, so its scores never leave the cache.
#include "runtime/base/parallel.hpp"
#include "runtime/kernels/gemm.hpp"

namespace poprt::kernels {

Kernel prepare(const program::Attention& attention, OperandTypes operands, const TensorType& result) {
  const int64_t batch = result.dim(0);
  const int64_t queries = result.dim(1);
  const int64_t heads = result.dim(2);
  const int64_t valueDepth = result.dim(3);
  const int64_t keys = operands[1].dim(1);
  const int64_t keyDepth = operands[1].dim(3);
  const bool masked = operands.size() == 4;
  const Shape maskStrides =
      masked ? View::broadcast(operands[3].shape, {batch, heads, queries, keys}).strides : Shape();

  constexpr int64_t kScoreFloats = int64_t{64} * 1024;
  constexpr int64_t kMinBlockRows = 24;
  const int64_t maxRows = std::clamp(kScoreFloats / std::max<int64_t>(keys, 1), kMinBlockRows, kMaxBlockRows);
  const int64_t blocks = ceilDiv(queries, maxRows);
  const int64_t blockRows = ceilDiv(queries, blocks);

  const auto run = [=](const Buffers& buffers) {
    base::parallelFor(batch * heads * blocks, [&](int64_t task, int worker) {
      const int64_t item = task / blocks / heads;
      const int64_t head = task / blocks % heads;
      const int64_t firstQuery = task % blocks * blockRows;
      const Range rows{0, std::min(blockRows, queries - firstQuery)};
      const int64_t queryRow = (item * queries + firstQuery) * heads + head;
      const int64_t keyRow = item * keys * heads + head;
      float* scratch = buffers.scratch(worker);
      float* scores = scratch + kProductScratchFloats;

      const DenseLeftMatrix query({buffers.operand(0) + queryRow * keyDepth, heads * keyDepth});
      const RightMatrix key{
          .data = buffers.operand(1) + keyRow * keyDepth, .depthStride = 1, .columnStride = heads * keyDepth};
      multiply({query, key, keyDepth, scores, keys}, rows, {0, keys}, scratch);

      for (int64_t row = 0; row < rows.end; ++row) {
        const float* mask = masked ? buffers.operand(3) + item * maskStrides[0] + head * maskStrides[1] +
                                         (firstQuery + row) * maskStrides[2]
                                   : nullptr;
        simd::softmax({scores + row * keys, scores + row * keys, keys}, {attention.scale, mask, attention.nanToZero});
      }

      const DenseLeftMatrix weights({scores, keys});
      const RightMatrix value{.data = buffers.operand(2) + keyRow * valueDepth, .depthStride = heads * valueDepth};
      multiply({weights, value, keys, buffers.result() + queryRow * valueDepth, heads * valueDepth}, rows,
               {0, valueDepth}, scratch);
    });
  };
  return {run, (kProductScratchFloats + blockRows * keys) * kFloatBytes};
}

}  // namespace poprt::kernels
