// The two products of attention for a few queries. They read the cache where it lies, once, and in order.
#include <algorithm>

#include "runtime/cpu/simd/generation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/simd/cache.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace poprt::simd::HWY_NAMESPACE {
namespace {

/// Each has a sum in a register.
constexpr int kMostQueries = 4;

/// The cache comes from memory. This far ahead, a line has time to arrive.
HWY_INLINE void fetchAhead(const float* row, int64_t depth) {
  constexpr int64_t kFloatsAhead = 512;
  for (int64_t line = 0; line < depth; line += 16) __builtin_prefetch(row + kFloatsAhead + line);
}

template <int kQueries>
void scoreFor(const float* queries, const CacheRows& keys, float* scores) {
  const int64_t depth = keys.depth;
  for (int64_t key = 0; key < keys.count; ++key) {
    const float* const row = keys.data + key * depth;
    fetchAhead(row, depth);
    Vector sums[kQueries] = {};
    forEachVector(depth, [&](int64_t index, auto lanes) HWY_ATTR {
      const Vector part = lanes.load(row + index);
      HWY_UNROLL(4)
      for (int q = 0; q < kQueries; ++q) sums[q] = hn::MulAdd(part, lanes.load(queries + q * depth + index), sums[q]);
    });
    HWY_UNROLL(4)
    for (int q = 0; q < kQueries; ++q) scores[q * keys.count + key] = hn::ReduceSum(Floats(), sums[q]);
  }
}

template <int kQueries>
void weighFor(const float* weights, const CacheRows& values, float* results) {
  // A stretch of values stays in the L1 cache while each part of the depth goes through it.
  constexpr int64_t kStretch = 16;
  const int64_t depth = values.depth;
  std::fill_n(results, kQueries * depth, 0.0F);
  for (int64_t first = 0; first < values.count; first += kStretch) {
    const int64_t end = std::min(first + kStretch, values.count);
    forEachVector(depth, [&](int64_t index, auto lanes) HWY_ATTR {
      Vector sums[kQueries];
      HWY_UNROLL(4)
      for (int q = 0; q < kQueries; ++q) sums[q] = lanes.load(results + q * depth + index);
      for (int64_t value = first; value < end; ++value) {
        __builtin_prefetch(values.data + (value + kStretch) * depth + index);
        const Vector part = lanes.load(values.data + value * depth + index);
        HWY_UNROLL(4)
        for (int q = 0; q < kQueries; ++q)
          sums[q] = hn::MulAdd(part, splat(weights[q * values.count + value]), sums[q]);
      }
      HWY_UNROLL(4)
      for (int q = 0; q < kQueries; ++q) lanes.store(sums[q], results + q * depth + index);
    });
  }
}

void scoreKeys(const float* queries, int64_t queryCount, const CacheRows& keys, float* scores) {
  constexpr std::array kScore = {scoreFor<1>, scoreFor<2>, scoreFor<3>, scoreFor<kMostQueries>};
  for (int64_t first = 0; first < queryCount; first += kMostQueries)
    kScore[std::min<int64_t>(queryCount - first, kMostQueries) - 1](queries + first * keys.depth, keys,
                                                                    scores + first * keys.count);
}

void weighValues(const float* weights, int64_t queryCount, const CacheRows& values, float* results) {
  constexpr std::array kWeigh = {weighFor<1>, weighFor<2>, weighFor<3>, weighFor<kMostQueries>};
  for (int64_t first = 0; first < queryCount; first += kMostQueries)
    kWeigh[std::min<int64_t>(queryCount - first, kMostQueries) - 1](weights + first * values.count, values,
                                                                    results + first * values.depth);
}

}  // namespace
}  // namespace poprt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poprt::simd {

HWY_EXPORT(scoreKeys);
HWY_EXPORT(weighValues);

void scoreKeys(const float* queries, int64_t queryCount, const CacheRows& keys, float* scores) {
  HWY_DYNAMIC_DISPATCH(scoreKeys)(queries, queryCount, keys, scores);
}

void weighValues(const float* weights, int64_t queryCount, const CacheRows& values, float* results) {
  HWY_DYNAMIC_DISPATCH(weighValues)(weights, queryCount, values, results);
}

}  // namespace poprt::simd
#endif
