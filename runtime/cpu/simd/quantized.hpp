// The inner loops of quantised products. All their sums are exact.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/cpu/simd/block_function.hpp"
#include "runtime/program/quantized.hpp"

namespace poprt::simd {

/// The BlockFunction of Opcode::kToLevels.
void toLevels(const BlockArguments& arguments, void* result, int64_t count);

/// What becomes of a product's sums. The pointers are to whole operands.
struct SumsFinish {
  const program::QuantizedProduct* product = nullptr;  // Without one, the sums are the result.
  int64_t columns = 0;
  void* result = nullptr;
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* bias = nullptr;
  const int32_t* owners = nullptr;
  int64_t offsetStride = 0;  // From one owner to the next.
  int64_t scaleStride = 0;
  const void* residual = nullptr;
  program::DataType residualElement = program::DataType::F32;
};

/// The sums of a block of the result. Each row has room for whole vectors.
struct SumsBlock {
  const int32_t* sums;
  int64_t stride;
  program::Range rows;
  program::Range columns;
};

void finishSums(const SumsBlock& block, const SumsFinish& finish);

/// Sums are made and finished this many columns at a time. It is the widest register tile.
constexpr int64_t kSumColumns = 64;

/// A block of left [rows, depth] x a packed int8 matrix. Its columns start a panel.
struct ByteProduct {
  const uint8_t* left;  // At the block's first row.
  bool leftIsSigned = false;
  const int8_t* panels;
  int64_t depth;
  program::Range rows;
  program::Range columns;
  std::byte* scratch;

  static int64_t scratchBytes(int64_t rows, int64_t depth);
};

void multiplyBytes(const ByteProduct& product, const SumsFinish& finish);

/// What multiplyBytes calls where `multipliesPairs`.
void multiplyWithoutVnni(const ByteProduct& product, const SumsFinish& finish);

/// Whether this processor multiplies pairs of int16 nearly as fast as bytes, for want of VNNI.
bool multipliesPairs();

/// An image [height, width, channels], with a filler all around it.
struct ByteImage {
  const uint8_t* pixels;
  bool isSigned;
  uint8_t filler;
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// The sums of one output row of a depthwise 3x3 convolution, with a stride of 1 or 2 along it.
struct ByteFilter {
  ByteImage image;
  const int8_t* weights;
  int64_t top;  // Of the first window, which may start in the padding.
  int64_t left;
  int64_t stride;
  int64_t width;
  int32_t* sums;
  int64_t sumStride;
};
void filterBytes(const ByteFilter& filter);

// Winograd's F(2x2, 3x3) in int16: a tile of 4x4 pixels gives 2x2 results by way of 16 points. The channels are a
// multiple of 16.

constexpr int64_t kBytePoints = 16;

/// Writes each point's channels, `pointStride` apart.
void transformByteTile(const ByteImage& image, int64_t top, int64_t left, int16_t* points, int64_t pointStride);

/// Some transformed tiles by one panel of packed weights.
struct ByteTiles {
  const int16_t* points;  // [16, tiles, channels]
  int64_t pointStride;
  int64_t tiles;
  int64_t channels;
  const int8_t* panel;
  int32_t* sums;  // [2 rows, tiles, 2 columns, kSumColumns], at the panel's first column.
  std::byte* scratch;

  static int64_t scratchBytes(int64_t tiles);
};
void multiplyByteTiles(const ByteTiles& work);

}  // namespace poprt::simd
