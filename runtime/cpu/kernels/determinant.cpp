#include <algorithm>
#include <cmath>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

/// By Gaussian elimination with partial pivoting, which uses the matrix up.
double determinantOf(double* matrix, int64_t size) {
  double determinant = 1;
  for (int64_t column = 0; column < size; ++column) {
    double* const top = matrix + column * size;
    double* pivot = top;
    for (double* row = top; row != matrix + size * size; row += size) {
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    determinant *= pivot == top ? top[column] : -top[column];
    if (top[column] == 0) continue;
    for (double* row = top + size; row != matrix + size * size; row += size) {
      const double factor = row[column] / top[column];
      for (int64_t later = column + 1; later < size; ++later) row[later] -= factor * top[later];
    }
  }
  return determinant;
}

template <typename T>
Kernel determinantKernel(int64_t matrices, int64_t size) {
  const auto run = [=](const Buffers& buffers) {
    base::parallelForRanges(matrices, base::grainFor(size * size), [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        std::copy_n(buffers.operand<T>(0) + index * size * size, size * size, buffers.scratch<double>(worker));
        buffers.result<T>()[index] = static_cast<T>(determinantOf(buffers.scratch<double>(worker), size));
      }
    });
  };
  return {run, size * size * static_cast<int64_t>(sizeof(double))};
}

}  // namespace

Kernel prepare(const program::Determinant& /*determinant*/, OperandTypes operands, const TensorType& result) {
  const auto make = result.element == DataType::F64 ? determinantKernel<double> : determinantKernel<float>;
  return make(result.count(), operands[0].dim(-1));
}

}  // namespace poprt::kernels
