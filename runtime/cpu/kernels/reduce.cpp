// Kernels that combine the elements along an axis. Each sees its operand as [outer, length, inner].
#include <cmath>
#include <limits>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"

namespace poprt::kernels {
namespace {

using program::Reduction;

constexpr int64_t kLanes = 512;

struct Extents {
  int64_t outer;
  int64_t length;
  int64_t inner;

  Extents(const TensorType& type, int64_t axis, int64_t axisCount)
      : outer(type.countBefore(axis)),
        length(program::product(Dimensions(type.shape).subspan(axis, axisCount))),
        inner(type.countFrom(axis + axisCount)) {}

  /// Calls `body(outerIndex, firstColumn, width, worker)` on strips of at most kLanes inner columns.
  void forEachStrip(const auto& body) const {
    const int64_t strips = ceilDiv(inner, kLanes);
    const int64_t grain = base::grainFor(length * std::min(inner, kLanes));
    base::parallelForRanges(outer * strips, grain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t strip = begin; strip < end; ++strip) {
        const int64_t column = strip % strips * kLanes;
        body(strip / strips, column, std::min(kLanes, inner - column), worker);
      }
    });
  }
};

Opcode combinerOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::kProduct: return Opcode::kMultiply;
    case Reduction::kMax: return Opcode::kMax;
    case Reduction::kMin: return Opcode::kMin;
    default: return Opcode::kAdd;
  }
}

template <typename T>
T identityOf(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  switch (reduction) {
    case Reduction::kProduct: return 1;
    case Reduction::kMax: return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
    case Reduction::kMin: return Limits::has_infinity ? Limits::infinity() : Limits::max();
    default: return 0;
  }
}

// Narrow rows are taken many at a time, so that the block function always has long arrays, and the partial results are
// then folded in halves. That also keeps rounding errors small.
template <typename T>
Kernel prepareFold(Reduction reduction, DataType type, Extents extents) {
  const BlockFunction combine = blockFunction({combinerOf(reduction)}, type);
  const auto run = [=](const Buffers& buffers) {
    const auto [outer, length, inner] = extents;
    const int64_t rowsAtOnce = std::max<int64_t>(1, std::min(kLanes / inner, length));
    extents.forEachStrip([&](int64_t index, int64_t column, int64_t width, int worker) {
      T* partials = buffers.scratch<T>(worker);
      std::fill_n(partials, rowsAtOnce * width, identityOf<T>(reduction));
      for (int64_t row = 0; row < length; row += rowsAtOnce) {
        const T* rows = buffers.operand<T>(0) + (index * length + row) * inner + column;
        combine({partials, rows}, partials, std::min(rowsAtOnce, length - row) * width);
      }
      for (int64_t rows = rowsAtOnce; rows > 1; rows = ceilDiv(rows, 2)) {
        combine({partials, partials + ceilDiv(rows, 2) * width}, partials, rows / 2 * width);
      }
      if constexpr (std::is_floating_point_v<T>) {
        if (reduction == Reduction::kMean) std::for_each_n(partials, width, [&](T& sum) { sum /= T(length); });
      }
      std::copy_n(partials, width, buffers.result<T>() + index * inner + column);
    });
  };
  return {run, kLanes * sizeof(T)};
}

template <typename T>
Kernel prepareSearch(bool largest, Extents extents) {
  return {[=](const Buffers& buffers) {
    const auto [outer, length, inner] = extents;
    extents.forEachStrip([&](int64_t index, int64_t firstColumn, int64_t width, int) {
      for (int64_t column = firstColumn; column < firstColumn + width; ++column) {
        const T* values = buffers.operand<T>(0) + index * length * inner + column;
        int64_t best = 0;
        // As in NumPy, the first NaN is the extreme.
        for (int64_t row = 1; row < length && !std::isnan(values[best * inner]); ++row) {
          const T value = values[row * inner];
          if (!(largest ? value <= values[best * inner] : value >= values[best * inner])) best = row;
        }
        buffers.result<int64_t>()[index * inner + column] = best;
      }
    });
  }};
}

}  // namespace

Kernel prepare(const program::Reduce& reduce, OperandTypes operands, const TensorType& /*result*/) {
  const Extents extents(operands[0], reduce.axis, reduce.axisCount);
  return program::withElementType(operands[0].element, [&]<typename T>() {
    if (reduce.reduction == Reduction::kArgMax || reduce.reduction == Reduction::kArgMin) {
      return prepareSearch<T>(reduce.reduction == Reduction::kArgMax, extents);
    }
    return prepareFold<T>(reduce.reduction, operands[0].element, extents);
  });
}

Kernel prepare(const program::CumulativeSum& sum, OperandTypes /*operands*/, const TensorType& result) {
  const BlockFunction add = blockFunction({sum.multiplies ? Opcode::kMultiply : Opcode::kAdd}, result.element);
  return {[add, extents = Extents(result, sum.axis, 1), size = result.elementSize()](const Buffers& buffers) {
    extents.forEachStrip([&](int64_t index, int64_t column, int64_t width, int) {
      const int64_t rowBytes = extents.inner * size;
      const int64_t start = index * extents.length * rowBytes + column * size;
      const std::byte* in = buffers.operand<std::byte>(0) + start;
      std::byte* out = buffers.result<std::byte>() + start;
      std::copy_n(in, width * size, out);
      for (int64_t row = 1; row < extents.length; ++row) {
        add({out + (row - 1) * rowBytes, in + row * rowBytes}, out + row * rowBytes, width);
      }
    });
  }};
}

}  // namespace poprt::kernels
