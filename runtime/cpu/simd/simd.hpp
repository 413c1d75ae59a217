// The float32 inner loops. Each is compiled for SSE2, AVX2 and AVX-512, and picks by what the CPU reports.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "runtime/cpu/simd/block_function.hpp"
#include "runtime/program/expression.hpp"

namespace poprt::simd {

/// Null if the opcode has no vector version.
BlockFunction floatFunction(program::Opcode opcode);
BlockFunction castFunction(program::DataType from, program::DataType to);

/// BlockFunctions between float16 and float32.
void widenHalves(const BlockArguments& arguments, void* result, int64_t count);
void narrowToHalves(const BlockArguments& arguments, void* result, int64_t count);

/// The BlockFunction of Opcode::kQuantize.
void quantize(const BlockArguments& arguments, void* result, int64_t count);

/// `in` and `out` may be the same.
struct Row {
  const float* in;
  float* out;
  int64_t length;
};

struct SoftmaxOptions {
  float scale = 1;
  const float* mask = nullptr;  // Added after scaling.
  bool nanToZero = false;
  bool stable = true;
};

/// What a softmax has divided by: sum * exp(largest).
struct SoftmaxTotal {
  float largest;
  float sum;

  float logarithm() const { return sum == 0 ? -INFINITY : largest + std::log(sum); }
};

SoftmaxTotal softmax(const Row& row, const SoftmaxOptions& options);
void layerNorm(const Row& row, const float* scale, const float* bias, float epsilon, bool centres);

/// What is done to sums before they leave their registers. The residual is laid out as the result is.
struct Epilogue {
  const float* bias = nullptr;
  const float* residual = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool roundToHalf = false;

  /// For the part of the result that starts at this column and element.
  Epilogue at(int64_t column, int64_t offset) const {
    return {bias != nullptr ? bias + column : nullptr, residual != nullptr ? residual + offset : nullptr, low, high,
            roundToHalf};
  }
};

/// result (+)= left [rows, depth] x panels [depth, columns]
///
/// If there are `runs`, a row of the left matrix is those stretches from its start, one after the other.
struct PanelProduct {
  const float* left;
  int64_t leftStride;
  const float* panels;
  int64_t panelStride;
  const float* upcoming;  // The panels that will be needed after these, to fetch ahead. They are never read.
  int64_t upcomingStride;
  float* result;
  int64_t resultStride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;
  Epilogue epilogue;
  std::span<const program::Range> runs;
};

void multiplyPanels(const PanelProduct& product);

void spendFlops(int64_t count);

/// `from` is [rows, columns].
struct BlockCopy {
  const float* from;
  int64_t fromStride;
  float* to;
  int64_t toStride;
  int64_t rows;
  int64_t columns;
};
void copyRows(const BlockCopy& block);
void transpose(const BlockCopy& block);

/// A tile of 6x6 input pixels gives 4x4 results, by way of 36 points that lie `pointStride` apart.
constexpr int kWinogradSide = 6;
constexpr int kWinogradStep = 4;
constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;

struct WinogradInputs {
  const float* image;
  int64_t origin;  // Where the tile starts, which may be in the padding.
  int64_t rowStride;
  int64_t pixelStride;
  program::Range rows;  // Of the tile, those that are not padding.
  program::Range columns;
  int64_t channels;
  float* points;  // With room for whole vectors.
  int64_t pointStride;
};
void transformInputs(const WinogradInputs& tile);

/// Some channels of one packed panel.
struct WinogradWeights {
  const float* taps;
  int64_t tapStride;
  int64_t channels;
  float* points;
  int64_t pointStride;
  const float* upcoming;  // The next channels' taps, of which it fetches some ahead.
  int64_t upcomingStride;
};
void transformWeights(const WinogradWeights& panel);

struct WinogradResults {
  const float* points;
  int64_t pointStride;
  float* result;
  int64_t rowStride;
  int64_t pixelStride;
  int64_t rows;  // Fewer than four at the edges.
  int64_t columns;
  int64_t channels;
  Epilogue epilogue;
};
/// Returns whether they were all finite before the epilogue.
bool transformResults(const WinogradResults& tile);

/// For each of some consecutive pixels, the largest magnitude among its channels. What a NaN gives is not defined.
void largestMagnitudes(const float* pixels, int64_t count, int64_t channels, float* magnitudes);

/// One output row of a depthwise 3x3 convolution with a stride of 1 or 2 along it.
struct DepthwiseRow {
  std::array<const float*, 3> rows;  // Null in the padding.
  const float* weights;
  int64_t inputWidth;
  int64_t padBefore;
  int64_t stride;
  float* result;
  int64_t width;
  int64_t channels;
  Epilogue epilogue;
};
void filterRow(const DepthwiseRow& row);

enum class WindowOperation { kFilter, kMax, kMean };

/// Positions in the input and in the weights.
struct WindowTap {
  int64_t input;
  int64_t weights;
};

/// Neighbouring output pixels, each of which combines the same taps channel by channel.
struct WindowRun {
  WindowOperation operation;
  const float* input;
  const float* weights;
  std::span<const WindowTap> taps;  // Of the first pixel.
  int64_t inputStep;
  int64_t adjacentTaps;  // How many at a time are one such step apart.
  float* result;
  int64_t pixels;
  int64_t channels;
  Epilogue epilogue;
};

void slideWindow(const WindowRun& run);

}  // namespace poprt::simd
