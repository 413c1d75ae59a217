// A quantised product. As in convolution.cpp, each task gathers the patches of its own pixels.
#include "runtime/cpu/kernels/quantized.hpp"

#include <cstring>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/sliding_window.hpp"

namespace poprt::kernels {
namespace {

using program::QuantizedProduct;

/// Short runs are copied in whole chunks, which is faster than a call that copies exactly.
constexpr int64_t kCopyChunk = 32;

/// Writes [pixels, taps, channels], and perhaps a chunk more.
void gatherPatches(const QuantizedOperands& operands, const SlidingWindow& window, const Buffers& buffers, Range pixels,
                   uint8_t* out) {
  const int64_t channels = operands.input.dim(-1);
  const auto* const input = buffers.operand<uint8_t>(QuantizedProduct::kInput);
  const uint8_t* const inputEnd = input + operands.input.count();
  const int filler =
      *buffers.operand<uint8_t>(QuantizedProduct::kFiller) ^ (operands.input.element == DataType::S8 ? 0x80 : 0);
  const std::span taps(window.taps());
  SlidingWindow::Placement placement = window.placeAt(pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, window.advance(placement)) {
    const bool padded = window.touchesPadding(placement);
    const int64_t step = padded ? 1 : window.adjacentTaps();
    const int64_t length = step * channels;
    for (int64_t tap = 0; tap < std::ssize(taps); tap += step, out += length) {
      if (padded && !window.readsInput(placement, taps[tap])) {
        std::memset(out, filler, length);
        continue;
      }
      const uint8_t* const from = input + (placement.pixel + taps[tap].pixels) * channels;
      if (length <= kCopyChunk && inputEnd - from >= kCopyChunk) {
        std::memcpy(out, from, kCopyChunk);
      } else {
        std::memcpy(out, from, length);
      }
    }
  }
}

/// For weights that have not been packed, as when the compiler runs a graph.
void multiplyPlainly(const simd::ByteProduct& product, const simd::SumsFinish& finish) {
  std::array<int32_t, simd::kSumColumns> sums{};
  const uint8_t* left = product.left;
  for (int64_t row = product.rows.begin; row < product.rows.end; ++row, left += product.depth) {
    for (int64_t first = product.columns.begin; first < product.columns.end; first += simd::kSumColumns) {
      const Range columns{first, std::min(first + simd::kSumColumns, product.columns.end)};
      sums.fill(0);
      for (int64_t k = 0; k < product.depth; ++k) {
        const int factor = left[k] ^ (product.leftIsSigned ? 0x80 : 0);
        for (int64_t column = 0; column < columns.size(); ++column)
          sums[column] += factor * product.panels[k * finish.columns + first + column];
      }
      simd::finishSums({sums.data(), 0, {row, row + 1}, columns}, finish);
    }
  }
}

Kernel prepareByteMatrices(const QuantizedOperands& operands) {
  const QuantizedProduct& product = operands.product;
  const int64_t depth = product.depthOf(operands.input);
  std::optional<SlidingWindow> window;
  if (!product.window.isPointwise()) window.emplace(product.window, operands.input, operands.result);
  const ProductTasks tasks(1, operands.rows, operands.columns, depth);
  const int64_t blockRows = std::min(kMaxBlockRows, operands.rows);
  const int64_t productBytes = simd::ByteProduct::scratchBytes(blockRows, depth);
  const auto run = [=](const Buffers& buffers) {
    const simd::SumsFinish finish = operands.finishFor(buffers);
    base::parallelFor(tasks.count(), [&](int64_t index, int worker) {
      const auto [matrix, rows, columns] = tasks[index];
      uint8_t* const patches = buffers.scratch<uint8_t>(worker) + productBytes;
      if (window) gatherPatches(operands, *window, buffers, rows, patches);
      const simd::ByteProduct block{
          .left = window ? patches : buffers.operand<uint8_t>(QuantizedProduct::kInput) + rows.begin * depth,
          .leftIsSigned = operands.input.element == DataType::S8,
          .panels = buffers.operand<int8_t>(QuantizedProduct::kWeights),
          .depth = depth,
          .rows = rows,
          .columns = columns,
          .scratch = buffers.scratch<std::byte>(worker)};
      (operands.product.packed ? simd::multiplyBytes : multiplyPlainly)(block, finish);
      operands.activate(buffers, rows, columns);
    });
  };
  return {run, productBytes + (window ? blockRows * depth + kCopyChunk : 0)};
}

Kernel prepareByteFilter(const QuantizedOperands& operands) {
  const int64_t height = operands.result.dim(1);
  const int64_t width = operands.result.dim(2);
  const int64_t sumStride = roundUp(operands.columns, program::kPanelWidth);
  const int64_t stretch = std::clamp<int64_t>(4096 / sumStride, 16, 64);  // Its sums stay in the L1 cache, if they can.
  const auto run = [=](const Buffers& buffers) {
    const simd::SumsFinish finish = operands.finishFor(buffers);
    const program::Window& window = operands.product.window;
    base::parallelForRanges(operands.rows / width, base::grainFor(2 * width * operands.columns),
                            [&](int64_t begin, int64_t end, int worker) {
                              for (int64_t row = begin; row < end; ++row) {
                                for (int64_t index = 0, parts = ceilDiv(width, stretch); index < parts; ++index) {
                                  const Range part = share(width, parts, index);
                                  simd::filterBytes({.image = operands.imageOf(buffers, row / height),
                                                     .weights = buffers.operand<int8_t>(QuantizedProduct::kWeights),
                                                     .top = row % height * window.strides[0] - window.padBefore[0],
                                                     .left = part.begin * window.strides[1] - window.padBefore[1],
                                                     .stride = window.strides[1],
                                                     .width = part.size(),
                                                     .sums = buffers.scratch<int32_t>(worker),
                                                     .sumStride = sumStride});
                                  simd::finishSums({buffers.scratch<int32_t>(worker),
                                                    sumStride,
                                                    {row * width + part.begin, row * width + part.end},
                                                    {0, operands.columns}},
                                                   finish);
                                }
                              }
                              operands.activate(buffers, {begin * width, end * width}, {0, operands.columns});
                            });
  };
  return {run, stretch * sumStride * kFloatBytes};
}

int64_t rowsOfTable(const TensorType& type) { return type.rank() == 2 ? type.dim(0) : 0; }

}  // namespace

QuantizedOperands::QuantizedOperands(const Product& product, OperandTypes operands, const TensorType& result)
    : product(product),
      input(operands[Product::kInput]),
      result(result),
      columns(result.dim(-1)),
      rows(result.count() / columns),
      offsetRows(rowsOfTable(operands[Product::kOffsets])),
      scaleRows(rowsOfTable(operands[Product::kScales])),
      residualElement(operands.back().element),
      activation(product.activation ? blockFunction({*product.activation}, DataType::F32) : nullptr) {
  if (operands[Product::kOffsets].count() == 0 || operands[Product::kScales].count() == 0) fail("its tables are empty");
}

simd::SumsFinish QuantizedOperands::finishFor(const Buffers& buffers) const {
  const auto* const owners = product.owners ? buffers.operand<int32_t>(Product::kOwners) : nullptr;
  for (const int32_t owner : std::span(owners, product.owners ? rows : 0)) {
    if (owner < 0 || (offsetRows > 0 && owner >= offsetRows) || (scaleRows > 0 && owner >= scaleRows))
      fail("its tables have no row {}", owner);
  }
  return {.product = &product,
          .columns = columns,
          .result = buffers.resultData,
          .offsets = buffers.operand<int32_t>(Product::kOffsets),
          .scales = buffers.operand(Product::kScales),
          .bias = buffers.operand(Product::kBias),
          .owners = owners,
          .offsetStride = offsetRows > 0 ? columns : 0,
          .scaleStride = scaleRows > 0 ? columns : 0,
          .residual = product.residual ? buffers.operands.back() : nullptr,
          .residualElement = residualElement};
}

void QuantizedOperands::activate(const Buffers& buffers, Range someRows, Range part) const {
  for (int64_t row = someRows.begin; activation != nullptr && row < someRows.end; ++row) {
    float* const values = buffers.result() + row * columns + part.begin;
    activation({values}, values, part.size());
  }
}

simd::ByteImage QuantizedOperands::imageOf(const Buffers& buffers, int64_t item) const {
  return {buffers.operand<uint8_t>(Product::kInput) + item * input.countFrom(1),
          input.element == DataType::S8,
          *buffers.operand<uint8_t>(Product::kFiller),
          input.dim(1),
          input.dim(2),
          input.dim(3)};
}

Kernel prepare(const QuantizedProduct& product, OperandTypes operands, const TensorType& result) {
  const QuantizedOperands parts(product, operands, result);
  if (product.depthwise) return prepareByteFilter(parts);
  return suitsByteTiles(parts) ? prepareByteTiles(parts) : prepareByteMatrices(parts);
}

}  // namespace poprt::kernels
