// A task takes some tiles and some output channels through the input channels, a chunk at a time:
//
//   inputs [36, tiles, chunk]  x  weights [36, chunk, columns]  +=  sums [36, tiles, columns]
//
// The weights are transformed on the way, in cache. Stored transformed, they would be four times as large, and reading
// them from memory would take longer than this does.
#include "runtime/cpu/kernels/winograd.hpp"

#include <atomic>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {
namespace {

using program::kPanelWidth;
using simd::kWinogradPoints;
using simd::kWinogradStep;

constexpr int64_t kTaps = 9;
constexpr int64_t kMaxTiles = 36;
constexpr int64_t kChunk = 32;
constexpr int64_t kColumns = 64;

int64_t tilesOfImage(const TensorType& result) {
  return ceilDiv(result.dim(1), kWinogradStep) * ceilDiv(result.dim(2), kWinogradStep);
}

class Winograd {
 public:
  Winograd(const program::Convolution& convolution, OperandTypes operands, const TensorType& result)
      : input_(operands[0].shape),
        output_(result.shape),
        padBefore_(convolution.window.padBefore),
        finish_(convolution.epilogue),
        widen_(wideningOf(layoutOf(operands[1], convolution.packedColumns))),
        weightBytes_(operands[1].elementSize()),
        tiles_(result.dim(0) * tilesOfImage(result)),
        tileBlocks_(ceilDiv(tiles_, kMaxTiles)),
        columnBlocks_(ceilDiv(result.dim(3), kColumns)) {
    while (tasks() % base::threadCount() != 0 && tasks() / 4 < base::threadCount() && tiles_ / (tileBlocks_ + 1) >= 8)
      ++tileBlocks_;
    // The extra cache line spreads the points over the cache's sets.
    inputStride_ = ceilDiv(tiles_, tileBlocks_) * kChunk + kPanelWidth;
    sumStride_ = ceilDiv(tiles_, tileBlocks_) * kColumns + kPanelWidth;
  }

  int64_t tasks() const { return tileBlocks_ * columnBlocks_; }
  int64_t scratchFloats() const {
    return kWinogradPoints * (inputStride_ + sumStride_ + kWeightStride) + kTaps * kChunk * kPanelWidth;
  }

  /// Returns whether all of its results were finite.
  bool run(const Buffers& buffers, int64_t task, float* scratch) const {
    // Each worker's share of the tasks covers the tiles or the weights, whichever are larger, once.
    const bool tilesFirst = tiles_ * kWinogradStep * kWinogradStep > kTaps * output_[3];
    const Range tiles = share(tiles_, tileBlocks_, tilesFirst ? task / columnBlocks_ : task % tileBlocks_);
    const Range columns =
        share(output_[3], columnBlocks_, tilesFirst ? task % columnBlocks_ : task / tileBlocks_, kPanelWidth);
    float* const inputs = scratch;
    float* const sums = inputs + kWinogradPoints * inputStride_;
    float* const weights = sums + kWinogradPoints * sumStride_;

    for (int64_t first = 0; first < input_[3]; first += kChunk) {
      const Range chunk{first, std::min(first + kChunk, input_[3])};
      transformWeights(buffers, chunk, columns, weights);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile)
        transformInputs(buffers, tile, chunk, inputs + (tile - tiles.begin) * kChunk);
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        // The next chunk's weights are 36 runs as well, so each product fetches one.
        const bool isLast = chunk.end == input_[3];
        const int64_t column = (isLast ? columns.end : columns.begin) + point / kTaps * kPanelWidth;
        simd::multiplyPanels(
            {.left = inputs + point * inputStride_,
             .leftStride = kChunk,
             .panels = weights + point * kWeightStride,
             .panelStride = kChunk * kPanelWidth,
             .upcoming = static_cast<const float*>(tapAt(buffers, column, point % kTaps, isLast ? 0 : chunk.end)),
             .upcomingStride = 0,
             .result = sums + point * sumStride_,
             .resultStride = kColumns,
             .rows = tiles.size(),
             .columns = columns.size(),
             .depth = chunk.size(),
             .accumulate = first > 0});
      }
    }
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      if (!transformResults(buffers, tile, columns, sums + (tile - tiles.begin) * kColumns)) return false;
    }
    return true;
  }

 private:
  static constexpr int64_t kWeightStride = kChunk * kColumns + kPanelWidth;

  struct Place {
    int64_t item;
    int64_t y;
    int64_t x;
  };

  /// A tile's first result.
  Place placeOf(int64_t tile) const {
    const int64_t across = ceilDiv(output_[2], kWinogradStep);
    const int64_t down = ceilDiv(output_[1], kWinogradStep);
    return {tile / across / down, tile / across % down * kWinogradStep, tile % across * kWinogradStep};
  }

  const void* tapAt(const Buffers& buffers, int64_t column, int64_t tap, int64_t channel) const {
    return buffers.operand<std::byte>(1) +
           (column * kTaps * input_[3] + (tap * input_[3] + channel) * kPanelWidth) * weightBytes_;
  }

  void transformWeights(const Buffers& buffers, Range chunk, Range columns, float* points) const {
    float* const widened = points + kWinogradPoints * kWeightStride;
    for (int64_t column = columns.begin; column < columns.end; column += kPanelWidth, points += kChunk * kPanelWidth) {
      simd::WinogradWeights panel{static_cast<const float*>(tapAt(buffers, column, 0, chunk.begin)),
                                  input_[3] * kPanelWidth, chunk.size(), points, kWeightStride};
      panel.upcoming = static_cast<const float*>(tapAt(buffers, column, 0, chunk.end));
      panel.upcomingStride = input_[3] * kPanelWidth * weightBytes_ / kFloatBytes;
      if (widen_ != nullptr) {
        panel.taps = widened;
        panel.tapStride = chunk.size() * kPanelWidth;
        for (int64_t tap = 0; tap < kTaps; ++tap)
          widen_({tapAt(buffers, column, tap, chunk.begin)}, widened + tap * panel.tapStride, panel.tapStride);
      }
      simd::transformWeights(panel);
    }
  }

  void transformInputs(const Buffers& buffers, int64_t tile, Range chunk, float* points) const {
    const Place place = placeOf(tile);
    const int64_t y = place.y - padBefore_[0];
    const int64_t x = place.x - padBefore_[1];
    simd::transformInputs({buffers.operand(0) + chunk.begin,
                           ((place.item * input_[1] + y) * input_[2] + x) * input_[3],
                           input_[2] * input_[3],
                           input_[3],
                           {-y, input_[1] - y},
                           {-x, input_[2] - x},
                           chunk.size(),
                           points,
                           inputStride_});
  }

  bool transformResults(const Buffers& buffers, int64_t tile, Range columns, const float* points) const {
    const auto [item, y, x] = placeOf(tile);
    const int64_t resultOffset = ((item * output_[1] + y) * output_[2] + x) * output_[3] + columns.begin;
    const simd::WinogradResults results{points,
                                        sumStride_,
                                        buffers.result() + resultOffset,
                                        output_[2] * output_[3],
                                        output_[3],
                                        std::min<int64_t>(kWinogradStep, output_[1] - y),
                                        std::min<int64_t>(kWinogradStep, output_[2] - x),
                                        columns.size(),
                                        finish_.boundTo(buffers, columns.begin, resultOffset).inRegisters};
    if (!simd::transformResults(results)) return false;
    for (int64_t row = 0; row < results.rows; ++row) {
      for (int64_t pixel = 0; pixel < results.columns; ++pixel)
        finish_.activate(results.result + row * results.rowStride + pixel * results.pixelStride, columns.size());
    }
    return true;
  }

  Shape input_;
  Shape output_;
  Shape padBefore_;
  Finish finish_;
  BlockFunction widen_;
  int64_t weightBytes_;
  int64_t tiles_;
  int64_t tileBlocks_;
  int64_t columnBlocks_;
  int64_t inputStride_;
  int64_t sumStride_;
};

}  // namespace

bool suitsWinograd(const program::Convolution& convolution, OperandTypes operands, const TensorType& result) {
  constexpr int64_t kFewestChannels = 16;
  const program::Window& window = convolution.window;
  if (window.size != Shape{3, 3} || window.strides != Shape{1, 1} || window.dilations != Shape{1, 1} ||
      convolution.groups != 1 || convolution.packedColumns == 0 || convolution.epilogue.halfPartials) {
    return false;
  }
  // It must save half of the multiplications, and use each transformed weight for enough tiles, or the transforms eat
  // the gain.
  return std::min(operands[0].dim(3), result.dim(3)) >= kFewestChannels &&
         tilesOfImage(result) * kWinogradPoints * 2 <= kTaps * result.dim(1) * result.dim(2) &&
         result.dim(0) * tilesOfImage(result) >= 8;
}

Kernel prepareWinograd(const program::Convolution& convolution, OperandTypes operands, const TensorType& result,
                       const Kernel& direct, const Kernel& guard) {
  const Winograd winograd(convolution, operands, result);
  const auto run = [winograd, direct, guard](const Buffers& buffers) {
    std::atomic<bool> finite = true;
    base::parallelFor(winograd.tasks(), [&](int64_t task, int worker) {
      if (!winograd.run(buffers, task, buffers.scratch(worker))) finite = false;
    });
    (finite ? guard : direct).run(buffers);
  };
  return {run, std::max({direct.scratchBytes, guard.scratchBytes, winograd.scratchFloats() * kFloatBytes})};
}

}  // namespace poprt::kernels
