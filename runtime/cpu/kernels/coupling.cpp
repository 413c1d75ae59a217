// Finds the p that sums to 1 and minimises p'Qp, one coordinate at a time. With r[i][j] for how likely class i is to
// beat class j, Q[i][i] is the sum of r[j][i]^2 over the other classes, and Q[i][j] is -r[i][j] * r[j][i].
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

constexpr int kMostCouplingSweeps = 100;
constexpr double kCouplingTolerance = 0.005;  // Over the number of classes.

void fillCouplingMatrix(const float* wins, int64_t classes, double* matrix) {
  std::fill_n(matrix, classes * classes, 0);
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) {
      const double win = *wins++;
      matrix[first * classes + first] += (1 - win) * (1 - win);
      matrix[second * classes + second] += win * win;
      matrix[first * classes + second] = matrix[second * classes + first] = -win * (1 - win);
    }
  }
}

void couple(const double* matrix, std::span<double> p) {
  const int64_t classes = std::ssize(p);
  const auto gradient = [&](int64_t row) {
    return std::inner_product(p.begin(), p.end(), matrix + row * classes, 0.0);
  };
  std::ranges::fill(p, 1.0 / static_cast<double>(classes));
  for (int sweep = 0; sweep < kMostCouplingSweeps; ++sweep) {
    // At the minimum, each element of Qp equals p'Qp.
    double objective = 0;
    for (int64_t row = 0; row < classes; ++row) objective += p[row] * gradient(row);
    double error = 0;
    for (int64_t row = 0; row < classes; ++row) error = std::max(error, std::abs(gradient(row) - objective));
    if (std::isnan(objective)) return void(std::ranges::fill(p, NAN));
    if (error < kCouplingTolerance / static_cast<double>(classes)) return;

    for (int64_t row = 0; row < classes; ++row) {
      const double slope = gradient(row);
      const double curvature = matrix[row * classes + row];
      const double step = (objective - slope) / curvature;
      p[row] += step;
      for (double& each : p) each /= 1 + step;
      objective = (objective + 2 * step * slope + step * step * curvature) / ((1 + step) * (1 + step));
    }
  }
}

}  // namespace

Kernel prepare(const program::CoupleProbabilities& coupling, OperandTypes operands, const TensorType& result) {
  const int64_t classes = coupling.classes;
  const auto run = [classes, rows = result.dim(0), pairs = operands[0].dim(1)](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(16 * classes * classes), [&](int64_t begin, int64_t end, int worker) {
      auto* const matrix = buffers.scratch<double>(worker);
      const std::span p(matrix + classes * classes, classes);
      for (int64_t row = begin; row < end; ++row) {
        fillCouplingMatrix(buffers.operand(0) + row * pairs, classes, matrix);
        couple(matrix, p);
        std::ranges::copy(p, buffers.result() + row * classes);
      }
    });
  };
  return {run, (classes + 1) * classes * static_cast<int64_t>(sizeof(double))};
}

}  // namespace poprt::kernels
