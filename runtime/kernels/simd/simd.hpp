// The float32 inner loops. Each is compiled for SSE2, AVX2 and AVX-512, and picks by what the CPU reports.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "runtime/kernels/block_functions.hpp"

namespace poprt::kernels::simd {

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
};

void softmax(const Row& row, const SoftmaxOptions& options);
void layerNorm(const Row& row, const float* scale, const float* bias, float epsilon);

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
struct PanelProduct {
  const float* left;
  int64_t leftStride;
  const float* panels;
  int64_t panelStride;
  const float* upcoming;  // The panel that will be needed after these, to fetch ahead. It is never read.
  float* result;
  int64_t resultStride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;
  Epilogue epilogue;
};

void multiplyPanels(const PanelProduct& product);

void spendFlops(int64_t count);

/// result [rows, columns] = left [rows, 4 * quads] x a packed int8 matrix, from a column that starts a panel.
struct ByteProduct {
  const uint8_t* left;
  const int8_t* panels;
  int32_t* result;
  int64_t resultStride;
  int64_t rows;
  int64_t columns;
  int64_t quads;
};

void multiplyBytes(const ByteProduct& product);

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
  float* result;
  int64_t pixels;
  int64_t channels;
  Epilogue epilogue;
};

void slideWindow(const WindowRun& run);

}  // namespace poprt::kernels::simd
