// Copies whose runs are too short for memcpy.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/copies.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

void transpose(const BlockCopy& given) {
  const auto [from, fromStride, to, toStride, rows, columns] = given;
  int64_t row = 0;
  if (rows == 3 && toStride == 3) {  // The colours of an image.
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      const float* in = from + column;
      hn::StoreInterleaved3(Whole().load(in), Whole().load(in + fromStride), Whole().load(in + 2 * fromStride),
                            Floats(), to + 3 * column);
    }
    for (int64_t rest = 3 * column; rest < 3 * columns; ++rest) to[rest] = from[rest % 3 * fromStride + rest / 3];
    return;
  }
  const hn::FixedTag<float, 4> four;
  const int64_t wholeColumns = columns / 4 * 4;
  for (; row + 4 <= rows; row += 4) {
    for (int64_t column = 0; column < wholeColumns; column += 4) {
      const auto load = [&](int64_t r) HWY_ATTR { return hn::LoadU(four, from + (row + r) * fromStride + column); };
      const auto store = [&](auto values, int64_t c)
                             HWY_ATTR { hn::StoreU(values, four, to + (column + c) * toStride + row); };
      const auto evenLow = hn::InterleaveLower(four, load(0), load(2));
      const auto evenHigh = hn::InterleaveUpper(four, load(0), load(2));
      const auto oddLow = hn::InterleaveLower(four, load(1), load(3));
      const auto oddHigh = hn::InterleaveUpper(four, load(1), load(3));
      store(hn::InterleaveLower(four, evenLow, oddLow), 0);
      store(hn::InterleaveUpper(four, evenLow, oddLow), 1);
      store(hn::InterleaveLower(four, evenHigh, oddHigh), 2);
      store(hn::InterleaveUpper(four, evenHigh, oddHigh), 3);
    }
  }
  for (int64_t r = wholeColumns == columns ? row : 0; r < rows; ++r) {
    for (int64_t column = r < row ? wholeColumns : 0; column < columns; ++column)
      to[column * toStride + r] = from[r * fromStride + column];
  }
}

void copyRows(const BlockCopy& given) {
  const BlockCopy block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    forEachVector(block.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      lanes.store(lanes.load(block.from + row * block.fromStride + column), block.to + row * block.toStride + column);
    });
  }
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(transpose);
HWY_EXPORT(copyRows);

void transpose(const BlockCopy& block) { HWY_DYNAMIC_DISPATCH(transpose)(block); }
void copyRows(const BlockCopy& block) { HWY_DYNAMIC_DISPATCH(copyRows)(block); }

}  // namespace poprt::simd
#endif
