#include "runtime/cpu/kernels/gemm.hpp"

#include <cstring>

#include "runtime/base/integers.hpp"

namespace poprt::kernels {
namespace {

using program::kPanelWidth;

void packPanels(const RightMatrix& right, Range depth, Range columns, float* panels) {
  for (int64_t column = columns.begin; column < columns.end; column += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, columns.end - column);
    if (right.depthStride == 1 && right.columnStride != 1) {
      if (width < kPanelWidth) std::fill_n(panels, depth.size() * kPanelWidth, 0.0F);
      simd::transpose({static_cast<const float*>(right.data) + depth.begin + column * right.columnStride,
                       right.columnStride, panels, kPanelWidth, width, depth.size()});
      panels += depth.size() * kPanelWidth;
      continue;
    }
    for (int64_t k = depth.begin; k < depth.end; ++k, panels += kPanelWidth) {
      const float* source = static_cast<const float*>(right.data) + k * right.depthStride + column * right.columnStride;
      if (width == kPanelWidth && right.columnStride == 1) {
        std::memcpy(panels, source, kPanelWidth * kFloatBytes);
      } else {
        for (int64_t lane = 0; lane < width; ++lane) panels[lane] = source[lane * right.columnStride];
        std::fill(panels + width, panels + kPanelWidth, 0.0F);
      }
    }
  }
}

/// Points the block at a slice of the right matrix as float32 panels: in place if it is so, and otherwise in `buffer`.
void findPanels(const Product& product, Range depth, Range columns, float* buffer, simd::PanelProduct& block) {
  const RightMatrix& right = product.right;
  const int64_t sliceLength = depth.size() * kPanelWidth;
  const auto startOf = [&](int64_t column) { return column * product.depth + depth.begin * kPanelWidth; };
  if (right.layout == RightLayout::kPanels) {
    block.panelStride = block.upcomingStride = product.depth * kPanelWidth;
    block.panels = static_cast<const float*>(right.data) + startOf(columns.begin);
    // After the last slice, a worker's next task is likely to be the next columns.
    block.upcoming = depth.end < product.depth ? block.panels + sliceLength
                                               : static_cast<const float*>(right.data) + columns.end * product.depth;
    return;
  }
  block.panelStride = block.upcomingStride = sliceLength;
  block.panels = block.upcoming = buffer;
  if (right.layout == RightLayout::kStrided) return packPanels(right, depth, columns, buffer);
  const int64_t elementBytes = right.layout == RightLayout::kHalfPanels ? 2 : 1;
  const auto storedAt = [&](int64_t column) {
    return static_cast<const void*>(static_cast<const std::byte*>(right.data) + startOf(column) * elementBytes);
  };
  // The buffer is in cache already. What is worth fetching meanwhile is what will be widened next.
  block.upcoming = static_cast<const float*>(storedAt(columns.end));
  block.upcomingStride = product.depth * kPanelWidth * elementBytes / kFloatBytes;
  const BlockFunction widen = wideningOf(right.layout);
  for (int64_t column = columns.begin; column < columns.end; column += kPanelWidth, buffer += sliceLength) {
    widen({storedAt(column)}, buffer, sliceLength);
  }
}

}  // namespace

BlockFunction wideningOf(RightLayout layout) {
  if (layout == RightLayout::kFloat8Panels) return simd::castFunction(program::kFloat8, DataType::F32);
  return layout == RightLayout::kHalfPanels ? simd::widenHalves : nullptr;
}

Rows DenseLeftMatrix::slice(Range rows, Range depth, float* buffer) const {
  const float* first = matrix_.data + rows.begin * matrix_.stride + depth.begin;
  // Rows a multiple of a page apart fall into the same few cache sets, and evict each other.
  constexpr int64_t kPageFloats = 4096 / kFloatBytes;
  if (matrix_.stride % kPageFloats != 0) return {first, matrix_.stride};
  for (int64_t row = 0; row < rows.size(); ++row) {
    std::copy_n(first + row * matrix_.stride, depth.size(), buffer + row * kBufferStride);
  }
  return {buffer, kBufferStride};
}

Finish::Finish(const program::Epilogue& epilogue)
    : inRegisters{
          .low = epilogue.low, .high = epilogue.high, .roundToHalf = epilogue.roundToHalf && !epilogue.activation},
      halfPartials(epilogue.halfPartials),
      activation_(epilogue.activation ? blockFunction({*epilogue.activation}, DataType::F32) : nullptr),
      roundToHalf_(epilogue.roundToHalf),
      hasBias_(epilogue.bias),
      hasResidual_(epilogue.residual) {}

Finish Finish::boundTo(const Buffers& buffers, int64_t column, int64_t resultOffset) const {
  Finish bound = *this;
  if (hasBias_) bound.inRegisters.bias = buffers.operand(2) + column;
  if (hasResidual_) bound.inRegisters.residual = buffers.operand(buffers.operands.size() - 1) + resultOffset;
  return bound;
}

void Finish::activate(float* values, int64_t count) const {
  if (activation_ == nullptr) return;
  activation_({values}, values, count);
  if (roundToHalf_) simd::floatFunction(Opcode::kRoundToHalf)({values}, values, count);
}

void multiply(const Product& product, Range rows, Range columns, float* scratch) {
  const RightMatrix& right = product.right;
  float* rightBuffer = scratch + kMaxBlockRows * kBufferStride;
  // With half partials, the sums are rounded to float16 after each slice, so a slice is as deep as the IPU's matrix
  // unit.
  const int64_t slices =
      std::max<int64_t>(1, ceilDiv(product.depth, product.finish.halfPartials ? kPanelWidth : kMaxSliceDepth));
  // Packed float32 panels are read where they are. Any others pass through the buffer, which holds only so many
  // columns.
  const int64_t columnStep = right.layout == RightLayout::kPanels ? columns.size() : kRightBufferColumns;

  for (int64_t slice = 0; slice < slices; ++slice) {
    const Range depth = share(product.depth, slices, slice, kPanelWidth);
    const Rows left = product.left.slice(rows, depth, scratch);
    for (int64_t column = columns.begin; column < columns.end; column += columnStep) {
      const int64_t resultOffset = rows.begin * product.resultStride + column;
      simd::PanelProduct block{.left = left.data,
                               .leftStride = left.stride,
                               .result = product.result + resultOffset,
                               .resultStride = product.resultStride,
                               .rows = rows.size(),
                               .columns = std::min(columnStep, columns.end - column),
                               .depth = depth.size(),
                               .accumulate = slice > 0,
                               .epilogue = {.roundToHalf = product.finish.halfPartials},
                               .runs = left.runs};
      if (slice == slices - 1) block.epilogue = product.finish.inRegisters.at(column, resultOffset);
      findPanels(product, depth, {column, column + block.columns}, rightBuffer, block);
      simd::multiplyPanels(block);
    }
  }

  for (int64_t row = rows.begin; row < rows.end; ++row) {
    product.finish.activate(product.result + row * product.resultStride + columns.begin, columns.size());
  }
}

}  // namespace poprt::kernels
