#include "runtime/base/parallel.hpp"
#include "runtime/kernels/gemm.hpp"
#include "runtime/kernels/strided.hpp"

namespace poprt::kernels {
namespace {

Shape leadingAxes(const TensorType& type) { return {type.shape.begin(), type.shape.end() - 2}; }

}  // namespace

Kernel prepare(const program::MatMul& matMul, OperandTypes operands, const TensorType& result) {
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
