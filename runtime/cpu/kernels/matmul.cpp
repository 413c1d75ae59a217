#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"
#include "runtime/cpu/kernels/strided.hpp"
#include "runtime/cpu/simd/quantized.hpp"

namespace poprt::kernels {
namespace {

Shape leadingAxes(const TensorType& type) { return {type.shape.begin(), type.shape.end() - 2}; }

/// One row of a product, for the types that have no tuned kernel.
template <typename Left, typename Right = Left, typename Sum = Left>
void multiplyRow(const Buffers& buffers, int64_t left, int64_t right, int64_t result, int64_t depth, int64_t columns) {
  Sum* sums = buffers.result<Sum>() + result;
  std::fill_n(sums, columns, 0);
  for (int64_t k = 0; k < depth; ++k) {
    const Sum factor = buffers.operand<Left>(0)[left + k];  // NOLINT(bugprone-signed-char-misuse)
    const Right* weights = buffers.operand<Right>(1) + right + k * columns;
    for (int64_t column = 0; column < columns; ++column) sums[column] += factor * weights[column];
  }
}

Kernel preparePlain(OperandTypes operands, const TensorType& result) {
  // Integers wrap around, so signed and unsigned ones multiply alike.
  const auto multiply = operands[0].element != result.element ? &multiplyRow<uint8_t, int8_t, int32_t>
                        : result.element == DataType::F64
                            ? &multiplyRow<double>
                            : withElementSize(result.elementSize(), []<typename T>() { return &multiplyRow<T>; });
  const View leftMatrices = View::broadcast(leadingAxes(operands[0]), leadingAxes(result));
  const View rightMatrices = View::broadcast(leadingAxes(operands[1]), leadingAxes(result));
  const int64_t rows = result.dim(-2);
  const int64_t depth = operands[0].dim(-1);
  const int64_t columns = result.dim(-1);
  return {[=, allRows = result.count() / columns](const Buffers& buffers) {
    base::parallelForRanges(allRows, base::grainFor(depth * columns / 4), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        multiply(buffers, (positionOf(leftMatrices, row / rows) * rows + row % rows) * depth,
                 positionOf(rightMatrices, row / rows) * depth * columns, row * columns, depth, columns);
      }
    });
  }};
}

Kernel preparePackedBytes(int64_t depth, const TensorType& result) {
  const int64_t columns = result.dim(-1);
  const ProductTasks tasks(1, result.count() / columns, columns, depth);
  const auto run = [=](const Buffers& buffers) {
    base::parallelFor(tasks.count(), [&](int64_t index, int worker) {
      const auto [matrix, rows, part] = tasks[index];
      simd::multiplyBytes({.left = buffers.operand<uint8_t>(0) + rows.begin * depth,
                           .panels = buffers.operand<int8_t>(1),
                           .depth = depth,
                           .rows = rows,
                           .columns = part,
                           .scratch = buffers.scratch<std::byte>(worker)},
                          {.columns = columns, .result = buffers.resultData});
    });
  };
  return {run, simd::ByteProduct::scratchBytes(kMaxBlockRows, depth)};
}

}  // namespace

Kernel prepare(const program::MatMul& matMul, OperandTypes operands, const TensorType& result) {
  if (result.element != DataType::F32) {
    return matMul.packedColumns == 0 ? preparePlain(operands, result) : preparePackedBytes(operands[0].dim(-1), result);
  }
  const RightLayout layout = layoutOf(operands[1], matMul.packedColumns);
  const int64_t depth = operands[0].dim(-1);
  const int64_t columns = result.dim(-1);

  // Which matrix of each operand goes with each matrix of the result. With one on the right, the left is one tall one.
  View leftMatrices;
  View rightMatrices;
  if (layout == RightLayout::kStrided && program::product(leadingAxes(operands[1])) > 1) {
    leftMatrices = View::broadcast(leadingAxes(operands[0]), leadingAxes(result));
    rightMatrices = View::broadcast(leadingAxes(operands[1]), leadingAxes(result));
  }
  const int64_t matrices = program::product(leftMatrices.shape);
  const int64_t rows = result.count() / columns / matrices;
  const ProductTasks tasks(matrices, rows, columns, depth);
  const Finish finish(matMul.epilogue);

  const auto run = [=](const Buffers& buffers) {
    base::parallelFor(tasks.count(), [&](int64_t index, int worker) {
      const ProductTasks::Task task = tasks[index];
      const DenseLeftMatrix left({buffers.operand(0) + positionOf(leftMatrices, task.matrix) * rows * depth, depth});
      const float* right = buffers.operand(1) + positionOf(rightMatrices, task.matrix) * depth * columns;
      const int64_t offset = task.matrix * rows * columns;
      multiply({left,
                {right, layout, columns},
                depth,
                buffers.result() + offset,
                columns,
                finish.boundTo(buffers, 0, offset)},
               task.rows, task.columns, buffers.scratch(worker));
    });
  };
  return {run, kProductScratchFloats * kFloatBytes};
}

}  // namespace poprt::kernels
