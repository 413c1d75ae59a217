// Kernels that normalise each row of the last axis.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/simd/simd.hpp"

namespace poprt::kernels {
namespace {

Kernel forEachRow(const TensorType& result, const auto& normalize) {
  return {[normalize, length = result.dim(-1), rows = result.count() / result.dim(-1)](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(2 * length), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        normalize(buffers, simd::Row{buffers.operand(0) + row * length, buffers.result() + row * length, length});
      }
    });
  }};
}

}  // namespace

Kernel prepare(const program::Softmax& softmax, OperandTypes /*operands*/, const TensorType& result) {
  return forEachRow(
      result, [softmax](const Buffers&, const simd::Row& row) { simd::softmax(row, {.stable = softmax.stable}); });
}

Kernel prepare(const program::LayerNorm& norm, OperandTypes /*operands*/, const TensorType& result) {
  return forEachRow(result, [norm](const Buffers& buffers, const simd::Row& row) {
    simd::layerNorm(row, buffers.operand(1), buffers.operand(2), norm.epsilon, norm.centres);
  });
}

}  // namespace poprt::kernels
