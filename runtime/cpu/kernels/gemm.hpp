// The blocked matrix product behind matmul, convolution and attention.
//
// A task owns a block of the result, and goes through the depth in slices:
//
//        left slice             right slice          result block
//   +---------------+      +----+----+----+      +----+----+----+
//   | rows x slice  |  x   | 16 | 16 | 16 |  +=  |    |    |    |    The left slice and the result block stay in L2.
//   +---------------+      +----+----+----+      +----+----+----+    One panel at a time stays in L1.
#pragma once

#include <algorithm>

#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/kernels/product_tasks.hpp"
#include "runtime/cpu/simd/simd.hpp"
#include "runtime/program/tiling.hpp"

namespace poprt::kernels {

/// Rows with a stride between them. Their elements are contiguous, or lie in runs, as in simd::PanelProduct.
struct Rows {
  const float* data;
  int64_t stride;
  std::span<const Range> runs;
};

/// Where the left matrix comes from.
class LeftMatrix {
 public:
  /// Gives a slice, either in place or written to `buffer` with rows kBufferStride apart.
  virtual Rows slice(Range rows, Range depth, float* buffer) const = 0;

 protected:
  ~LeftMatrix() = default;
};

class DenseLeftMatrix final : public LeftMatrix {
 public:
  explicit DenseLeftMatrix(Rows matrix) : matrix_(matrix) {}
  Rows slice(Range rows, Range depth, float* buffer) const override;

 private:
  Rows matrix_;
};

enum class RightLayout { kStrided, kPanels, kHalfPanels, kFloat8Panels };

inline RightLayout layoutOf(const TensorType& weights, int64_t packedColumns) {
  if (packedColumns == 0) return RightLayout::kStrided;
  if (weights.element == program::kFloat8) return RightLayout::kFloat8Panels;
  return weights.element == DataType::F16 ? RightLayout::kHalfPanels : RightLayout::kPanels;
}

/// Null if the panels are float32 already.
BlockFunction wideningOf(RightLayout layout);

struct RightMatrix {
  const void* data;
  RightLayout layout = RightLayout::kStrided;
  int64_t depthStride = 0;
  int64_t columnStride = 1;
};

/// An Epilogue with its memory. The residual is laid out as the result is.
struct Finish {
  simd::Epilogue inRegisters;
  bool halfPartials = false;

  Finish() = default;
  explicit Finish(const program::Epilogue& epilogue);

  /// A copy that reads the bias and the residual from a product's operands, starting at the given elements.
  Finish boundTo(const Buffers& buffers, int64_t column, int64_t resultOffset) const;

  /// Does what `inRegisters` leaves to do.
  void activate(float* values, int64_t count) const;

 private:
  BlockFunction activation_ = nullptr;
  bool roundToHalf_ = false;
  bool hasBias_ = false;
  bool hasResidual_ = false;
};

struct Product {
  const LeftMatrix& left;
  RightMatrix right;
  int64_t depth;
  float* result;
  int64_t resultStride;
  Finish finish;
};

/// A panel of this depth takes 384 * 16 * 4 bytes = 24 KiB, and so stays in an L1 cache of 32 KiB.
constexpr int64_t kMaxSliceDepth = 384;
/// Between the rows of a left slice that has been copied. The extra cache line puts them in different cache sets.
constexpr int64_t kBufferStride = kMaxSliceDepth + 16;
/// Of a right slice that must be packed or widened first: the widest register tile.
constexpr int64_t kRightBufferColumns = kWidestRegisterTile;
constexpr int64_t kProductScratchFloats = kMaxBlockRows * kBufferStride + kMaxSliceDepth * kRightBufferColumns;

/// Computes one block of the result on the calling thread. It has at most kMaxBlockRows, and starts on a panel.
void multiply(const Product& product, Range rows, Range columns, float* scratch);

}  // namespace poprt::kernels
