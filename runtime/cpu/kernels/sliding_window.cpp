#include "runtime/cpu/kernels/sliding_window.hpp"

#include "runtime/base/parallel.hpp"

namespace poprt::kernels {
namespace {

template <typename Byte>
Kernel prepareLargestBytes(const SlidingWindow& window, const TensorType& result) {
  return {[window, channels = result.dim(-1), pixels = result.count() / result.dim(-1)](const Buffers& buffers) {
    base::parallelForRanges(pixels, base::grainFor(channels), [&, channels](int64_t begin, int64_t end, int) {
      SlidingWindow::Placement placement = window.placeAt(begin);
      for (int64_t pixel = begin; pixel < end; ++pixel, window.advance(placement)) {
        Byte* __restrict const out = buffers.result<Byte>() + pixel * channels;
        std::fill_n(out, channels, std::numeric_limits<Byte>::lowest());
        const bool isInside = !window.touchesPadding(placement);
        for (const SlidingWindow::Tap& tap : window.taps()) {
          if (!isInside && !window.readsInput(placement, tap)) continue;
          const Byte* const in = buffers.operand<Byte>(0) + (placement.pixel + tap.pixels) * channels;
          std::transform(in, in + channels, out, out, [](Byte a, Byte b) { return a > b ? a : b; });
        }
      }
    });
  }};
}

}  // namespace

SlidingWindow::SlidingWindow(const program::Window& window, const TensorType& input, const TensorType& result)
    : adjacentTaps_(window.dilations.back() == 1 ? window.size.back() : 1) {
  Point size{1, 1, 1};
  Point dilations{1, 1, 1};
  for (int64_t given = 0; given < window.rank(); ++given) {
    const int64_t axis = given + program::Window::kMaxRank - window.rank();
    input_[axis] = input.dim(given + 1);
    output_[axis] = result.dim(given + 1);
    strides_[axis] = window.strides[given];
    padBefore_[axis] = window.padBefore[given];
    size[axis] = window.size[given];
    dilations[axis] = window.dilations[given];
    const int64_t originsThatFit = std::max<int64_t>(0, padBefore_[axis] + input_[axis] - window.extent(given) + 1);
    inner_[axis] = {ceilDiv(padBefore_[axis], strides_[axis]), ceilDiv(originsThatFit, strides_[axis])};
  }
  for (int64_t tap = 0; tap < program::product(size); ++tap) {
    const Point at = {tap / size[2] / size[1] * dilations[0], tap / size[2] % size[1] * dilations[1],
                      tap % size[2] * dilations[2]};
    taps_.push_back({at, (at[0] * input_[1] + at[1]) * input_[2] + at[2]});
  }
}

SlidingWindow::Placement SlidingWindow::placeAt(int64_t outputPixel) const {
  Placement placement{};
  for (int axis = 2; axis >= 0; --axis) {
    placement.output[axis] = outputPixel % output_[axis];
    placement.origin[axis] = placement.output[axis] * strides_[axis] - padBefore_[axis];
    outputPixel /= output_[axis];
  }
  placement.item = placement.pixel = outputPixel;
  for (int axis = 0; axis <= 2; ++axis) placement.pixel = placement.pixel * input_[axis] + placement.origin[axis];
  return placement;
}

Range SlidingWindow::firstAlike(Range pixels) const {
  Placement placement = placeAt(pixels.begin);
  int64_t count = innerPixelsFrom(placement);
  for (; count < pixels.size() && touchesPadding(placement); ++count) advance(placement);
  return {pixels.begin, std::min(pixels.begin + count, pixels.end)};
}

void SlidingWindow::startNextRow(Placement& placement) const {
  const int64_t row = (placement.item * output_[0] + placement.output[0]) * output_[1] + placement.output[1];
  placement = placeAt((row + 1) * output_[2]);
}

Kernel prepareChannelwise(simd::WindowOperation operation, const SlidingWindow& window, const TensorType& result,
                          const Finish& finish) {
  const int64_t channels = result.dim(-1);
  const int64_t rowFloats = window.outputWidth() * channels;

  // Between the paddings, all pixels of a row use the same taps, and go to the vector loop as one run.
  const auto computeRow = [=](const Buffers& buffers, int64_t row, simd::WindowTap* taps) {
    SlidingWindow::Placement placement = window.placeAt(row * window.outputWidth());
    const Range inner = window.innerColumns();
    for (int64_t column = 0; column < window.outputWidth();) {
      const int64_t pixels = column >= inner.begin && column < inner.end ? inner.end - column : 1;
      std::size_t tapCount = 0;
      for (int64_t weights = 0; const SlidingWindow::Tap& tap : window.taps()) {
        if (window.readsInput(placement, tap)) taps[tapCount++] = {(placement.pixel + tap.pixels) * channels, weights};
        weights += channels;
      }
      const int64_t offset = row * rowFloats + column * channels;
      simd::slideWindow({.operation = operation,
                         .input = buffers.operand(0),
                         .weights = operation == simd::WindowOperation::kFilter ? buffers.operand(1) : nullptr,
                         .taps = {taps, tapCount},
                         .inputStep = window.stepInWidth() * channels,
                         .adjacentTaps = pixels > 1 && window.stepInWidth() == 1 ? window.adjacentTaps() : 1,
                         .result = buffers.result() + offset,
                         .pixels = pixels,
                         .channels = channels,
                         .epilogue = finish.boundTo(buffers, 0, offset).inRegisters});
      column += pixels;
      if (column < window.outputWidth()) window.advance(placement, pixels);
    }
    finish.activate(buffers.result() + row * rowFloats, rowFloats);
  };

  const auto run = [computeRow, rowFloats, rows = result.count() / rowFloats](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(4 * rowFloats), [&](int64_t begin, int64_t end, int worker) {
      for (int64_t row = begin; row < end; ++row) computeRow(buffers, row, buffers.scratch<simd::WindowTap>(worker));
    });
  };
  return {run, static_cast<int64_t>(window.taps().size() * sizeof(simd::WindowTap))};
}

Kernel prepare(const program::Pool& pool, OperandTypes operands, const TensorType& result) {
  const SlidingWindow window(pool.window, operands[0], result);
  if (result.element == DataType::U8) return prepareLargestBytes<uint8_t>(window, result);
  if (result.element == DataType::S8) return prepareLargestBytes<int8_t>(window, result);
  const bool largest = pool.reduction == program::Reduction::kMax;
  return prepareChannelwise(largest ? simd::WindowOperation::kMax : simd::WindowOperation::kMean, window, result,
                            Finish());
}

}  // namespace poprt::kernels
