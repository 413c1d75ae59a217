// The inner loops of language models.
#pragma once

#include <array>

#include "runtime/program/tensor_type.hpp"

namespace poprt::simd {

/// As in program::BlockMatMul.
struct BlockWeights {
  const uint8_t* codes;
  const void* scales;
  const float* zeros;  // Or null.
  bool scalesAreHalved;
  int64_t bits;
  int64_t blockSize;
  int64_t blocks;
};

/// Writes some rows of a panel as float32. They start and end on multiples of 16.
void widenBlocks(const BlockWeights& weights, int64_t panel, program::Range depth, float* rows);

/// Neighbouring activations, rounded to bytes. For weights of 4 bits, each 8 are in the order in which a word's halves
/// of bytes come apart: the even ones, and then the odd.
struct RoundedGroup {
  static constexpr int64_t kSize = 32;

  std::array<int8_t, kSize> levels;
  float scale;
  float sum;  // Of the rounded values, which the weights' zero multiplies.
};

/// Past its length, the row counts as zeros.
void roundRow(const float* row, int64_t length, int64_t bits, std::span<RoundedGroup> groups);

/// Some columns of a result, from a multiple of 32 on. A block must be whole groups.
struct BlockProduct {
  BlockWeights weights;
  const RoundedGroup* left;
  int64_t rows;
  program::Range columns;
  float* result;  // At the first row's column 0.
  int64_t resultStride;
};
void multiplyBlocks(const BlockProduct& product);

/// Some keys or values of one head, end to end.
struct CacheRows {
  const float* data;
  int64_t count;
  int64_t depth;
};

/// [queries, depth] -> [queries, keys.count]
void scoreKeys(const float* queries, int64_t queryCount, const CacheRows& keys, float* scores);

/// [queries, values.count] -> [queries, depth]
void weighValues(const float* weights, int64_t queryCount, const CacheRows& values, float* results);

}  // namespace poprt::simd
