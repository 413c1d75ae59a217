// A quantised 3x3 convolution by Winograd's method. A task transforms some tiles once, and takes each panel of its
// weights through them.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/product_tasks.hpp"
#include "runtime/cpu/kernels/quantized.hpp"

namespace poprt::kernels {
namespace {

class ByteTiler {
 public:
  explicit ByteTiler(const QuantizedOperands& operands)
      : operands_(operands),
        channels_(operands.input.dim(3)),
        height_(operands.result.dim(1)),
        width_(operands.result.dim(2)),
        down_(ceilDiv(height_, 2)),
        across_(ceilDiv(width_, 2)),
        tiles_(operands.result.dim(0) * down_ * across_) {
    // A block's points take up to 256 KiB of the L2 cache, but it has enough tiles to repay transforming the weights.
    constexpr int64_t kFewestTiles = 28;
    constexpr int64_t kMostTiles = 60;
    tileBlocks_ = ceilDiv(
        tiles_, std::clamp(int64_t{256} * 1024 / (2 * simd::kBytePoints * channels_), kFewestTiles, kMostTiles));
    const int64_t threads = base::threadCount();
    if (tileBlocks_ >= threads) tileBlocks_ = std::min(tiles_, roundUp(tileBlocks_, threads));
    columnBlocks_ = std::min(ceilDiv(threads, tileBlocks_), ceilDiv(operands.columns, program::kPanelWidth));
    blockTiles_ = ceilDiv(tiles_, tileBlocks_);
    pointStride_ = (ceilDiv(blockTiles_ * channels_, 32) | 1) * 32;  // An odd number of cache lines.
  }

  int64_t scratchBytes() const { return pointBytes() + sumBytes() + simd::ByteTiles::scratchBytes(blockTiles_); }

  void run(const Buffers& buffers) const {
    const simd::SumsFinish finish = operands_.finishFor(buffers);
    base::parallelFor(tileBlocks_ * columnBlocks_, [&](int64_t task, int worker) {
      runTask(buffers, finish, share(tiles_, tileBlocks_, task / columnBlocks_),
              share(operands_.columns, columnBlocks_, task % columnBlocks_, program::kPanelWidth),
              buffers.scratch<std::byte>(worker));
    });
  }

 private:
  int64_t pointBytes() const { return 2 * simd::kBytePoints * pointStride_; }
  int64_t sumBytes() const { return 4 * blockTiles_ * simd::kSumColumns * kFloatBytes; }

  void runTask(const Buffers& buffers, const simd::SumsFinish& finish, Range tiles, Range columns,
               std::byte* scratch) const {
    auto* const points = reinterpret_cast<int16_t*>(scratch);
    auto* const sums = reinterpret_cast<int32_t*>(scratch + pointBytes());
    const Shape& padding = operands_.product.window.padBefore;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      simd::transformByteTile(operands_.imageOf(buffers, tile / across_ / down_),
                              tile / across_ % down_ * 2 - padding[0], tile % across_ * 2 - padding[1],
                              points + (tile - tiles.begin) * channels_, pointStride_);
    }
    for (int64_t first = columns.begin; first < columns.end; first += simd::kSumColumns) {
      const Range part{first, std::min(first + simd::kSumColumns, columns.end)};
      for (int64_t column = part.begin; column < part.end; column += program::kPanelWidth) {
        simd::multiplyByteTiles({points, pointStride_, tiles.size(), channels_,
                                 buffers.operand<int8_t>(program::QuantizedProduct::kWeights) + column * 9 * channels_,
                                 sums + column - first, scratch + pointBytes() + sumBytes()});
      }
      finishTiles(buffers, finish, tiles, part, sums);
    }
  }

  /// Tiles side by side hold two stretches of consecutive pixels.
  void finishTiles(const Buffers& buffers, const simd::SumsFinish& finish, Range tiles, Range columns,
                   const int32_t* sums) const {
    for (int64_t tile = tiles.begin, count = 0; tile < tiles.end; tile += count) {
      count = std::min(tiles.end - tile, across_ - tile % across_);
      const int64_t x = tile % across_ * 2;
      const int64_t top = tile / across_ % down_ * 2;
      for (int64_t y = top; y < std::min(top + 2, height_); ++y) {
        const int64_t row = (tile / across_ / down_ * height_ + y) * width_;
        const Range pixels{row + x, row + std::min(x + 2 * count, width_)};
        simd::finishSums({sums + ((y - top) * tiles.size() + tile - tiles.begin) * 2 * simd::kSumColumns,
                          simd::kSumColumns, pixels, columns},
                         finish);
        operands_.activate(buffers, pixels, columns);
      }
    }
  }

  QuantizedOperands operands_;
  int64_t channels_;
  int64_t height_;
  int64_t width_;
  int64_t down_;  // These two count the tiles of an image.
  int64_t across_;
  int64_t tiles_;
  int64_t tileBlocks_;
  int64_t columnBlocks_;
  int64_t blockTiles_;
  int64_t pointStride_;
};

}  // namespace

bool suitsByteTiles(const QuantizedOperands& operands) {
  constexpr int64_t kMostChannels = std::numeric_limits<int32_t>::max() / (4 * 9 * 255 * 128);
  const program::Window& window = operands.product.window;
  if (window.size != Shape{3, 3} || window.strides != Shape{1, 1} || window.dilations != Shape{1, 1} ||
      !operands.product.packed)
    return false;
  const int64_t channels = operands.input.dim(3);
  return simd::multipliesPairs() && channels % 16 == 0 && channels <= kMostChannels && operands.result.dim(1) >= 4 &&
         operands.result.dim(2) >= 4;
}

Kernel prepareByteTiles(const QuantizedOperands& operands) {
  const ByteTiler tiler(operands);
  return {[tiler](const Buffers& buffers) { tiler.run(buffers); }, tiler.scratchBytes()};
}

}  // namespace poprt::kernels
