// A convolution is a matrix product whose left rows are the input patches of the output pixels. Patches are read in
// place, or gathered a slice at a time into the buffer that the product reads, so the whole matrix never exists.
#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"
#include "runtime/cpu/kernels/sliding_window.hpp"
#include "runtime/cpu/kernels/winograd.hpp"
#include "runtime/cpu/kernels/winograd_guard.hpp"

namespace poprt::kernels {
namespace {

class PatchMatrix final : public LeftMatrix {
 public:
  /// `input` points at the group's first channel.
  PatchMatrix(const SlidingWindow& window, const float* input, int64_t channels, int64_t groupChannels)
      : window_(window), input_(input), channels_(channels), groupChannels_(groupChannels) {}

  Rows slice(Range rows, Range depth, float* buffer) const override {
    if (depth.size() == 0) return {buffer, kBufferStride};
    const Runs singleTaps = runsOf(1, depth);
    const Runs mergedTaps = runsOf(groupChannels_ == channels_ ? window_.adjacentTaps() : 1, depth);
    SlidingWindow::Placement placement = window_.placeAt(rows.begin);
    if (window_.innerPixelsFrom(placement) >= rows.size()) return inPlace(placement, mergedTaps, depth, buffer);
    for (int64_t row = 0, pixels = 0; row < rows.size(); row += pixels, window_.advance(placement, pixels)) {
      const bool padded = window_.touchesPadding(placement);
      const Runs& runs = padded ? singleTaps : mergedTaps;
      // Between the paddings, a row's pixels have the same runs, a fixed step apart.
      pixels = padded ? 1 : std::min(rows.size() - row, window_.innerPixelsFrom(placement));
      float* out = buffer + row * kBufferStride;
      const float* const end = out + depth.size();
      for (int64_t index = runs.firstTap, skipped = runs.skipped; out < end; index += runs.taps, skipped = 0) {
        const SlidingWindow::Tap& tap = window_.taps()[index];
        const int64_t count = std::min(runs.taps * groupChannels_ - skipped, end - out);
        if (padded && !window_.readsInput(placement, tap)) {
          std::fill_n(out, count, 0.0F);
        } else {
          simd::copyRows({input_ + (placement.pixel + tap.pixels) * channels_ + skipped,
                          window_.stepInWidth() * channels_, out, kBufferStride, pixels, count});
        }
        out += count;
      }
    }
    return {buffer, kBufferStride};
  }

 private:
  /// A patch as contiguous runs of `taps` taps each, and where in them a slice starts.
  struct Runs {
    int64_t taps;
    int64_t firstTap;
    int64_t skipped;
  };

  Runs runsOf(int64_t taps, Range depth) const {
    const int64_t length = taps * groupChannels_;
    return {taps, depth.begin / length * taps, depth.begin % length};
  }

  /// The buffer takes the list of the runs, instead of their elements.
  Rows inPlace(const SlidingWindow::Placement& placement, const Runs& runs, Range depth, float* buffer) const {
    auto* const list = reinterpret_cast<Range*>(buffer);
    std::size_t count = 0;
    for (int64_t index = runs.firstTap, skipped = runs.skipped, left = depth.size(); left > 0;
         index += runs.taps, skipped = 0) {
      const int64_t begin = window_.taps()[index].pixels * channels_ + skipped;
      const int64_t length = std::min(runs.taps * groupChannels_ - skipped, left);
      list[count++] = {begin, begin + length};
      left -= length;
    }
    return {input_ + placement.pixel * channels_, window_.stepInWidth() * channels_, {list, count}};
  }

  const SlidingWindow& window_;
  const float* input_;
  int64_t channels_;
  int64_t groupChannels_;
};

Kernel prepareDepthwise3x3(const program::Window& window, const TensorType& input, const TensorType& result,
                           const Finish& finish) {
  const int64_t rowFloats = result.countFrom(2);
  const auto computeRow = [=](const Buffers& buffers, int64_t row) {
    const int64_t item = row / result.dim(1);
    simd::DepthwiseRow work{.weights = buffers.operand(1),
                            .inputWidth = input.dim(2),
                            .padBefore = window.padBefore[1],
                            .stride = window.strides[1],
                            .result = buffers.result() + row * rowFloats,
                            .width = result.dim(2),
                            .channels = result.dim(3),
                            .epilogue = finish.boundTo(buffers, 0, row * rowFloats).inRegisters};
    for (int64_t y = row % result.dim(1) * window.strides[0] - window.padBefore[0]; const float*& line : work.rows) {
      if (y >= 0 && y < input.dim(1))
        line = buffers.operand(0) + (item * input.dim(1) + y) * work.inputWidth * work.channels;
      ++y;
    }
    simd::filterRow(work);
    finish.activate(work.result, rowFloats);
  };
  return {[computeRow, rowFloats, rows = result.countBefore(2)](const Buffers& buffers) {
    base::parallelForRanges(rows, base::grainFor(4 * rowFloats), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) computeRow(buffers, row);
    });
  }};
}

}  // namespace

Kernel prepare(const program::Convolution& convolution, OperandTypes operands, const TensorType& result) {
  const SlidingWindow window(convolution.window, operands[0], result);
  const Finish finish(convolution.epilogue);
  if (convolution.isDepthwise(operands[0], result)) {
    const program::Window& own = convolution.window;
    if (own.size == Shape{3, 3} && own.dilations == Shape{1, 1} && own.strides[1] <= 2)
      return prepareDepthwise3x3(own, operands[0], result, finish);
    return prepareChannelwise(simd::WindowOperation::kFilter, window, result, finish);
  }

  const int64_t channels = operands[0].dim(-1);
  const int64_t groupChannels = channels / convolution.groups;
  const int64_t outputs = result.dim(-1);
  const int64_t groupOutputs = outputs / convolution.groups;
  const int64_t depth = std::ssize(window.taps()) * groupChannels;
  const RightLayout layout = layoutOf(operands[1], convolution.packedColumns);
  const int64_t groupBytes =
      (layout == RightLayout::kStrided ? groupOutputs : operands[1].countFrom(1)) * operands[1].elementSize();
  const bool pointwise = convolution.window.isPointwise();
  // With few outputs, gathering a patch costs a good part of multiplying it. Wide images then go in stretches of a row,
  // between the paddings, which are read in place.
  constexpr int64_t kFewestInnerPixels = 48;
  const bool cutsAtPadding =
      !pointwise && groupOutputs <= 2 * kWidestRegisterTile && window.innerColumns().size() >= kFewestInnerPixels;
  const ProductTasks tasks(convolution.groups, result.count() / outputs, groupOutputs, depth);

  const auto runTask = [=](const Buffers& buffers, const ProductTasks::Task& task, float* scratch) {
    const auto [group, rows, columns] = task;
    const float* input = buffers.operand(0) + group * groupChannels;
    const DenseLeftMatrix pixels({input, channels});
    const PatchMatrix patches(window, input, channels, groupChannels);
    const int64_t firstOutput = group * groupOutputs;
    const Product product{.left = pointwise ? static_cast<const LeftMatrix&>(pixels) : patches,
                          .right = {buffers.operand<std::byte>(1) + group * groupBytes, layout, outputs},
                          .depth = depth,
                          .result = buffers.result() + firstOutput,
                          .resultStride = outputs,
                          .finish = finish.boundTo(buffers, firstOutput, firstOutput)};
    for (Range part{rows.begin, rows.begin}; part.end < rows.end;) {
      part = cutsAtPadding ? window.firstAlike({part.end, rows.end}) : rows;
      multiply(product, part, columns, scratch);
    }
  };
  const auto run = [=](const Buffers& buffers) {
    base::parallelFor(tasks.count(),
                      [&](int64_t index, int worker) { runTask(buffers, tasks[index], buffers.scratch(worker)); });
  };
  Kernel direct{run, kProductScratchFloats * kFloatBytes};
  if (!suitsWinograd(convolution, operands, result)) return direct;
  const auto directPixels = [=](const Buffers& buffers, Range pixels, float* scratch) {
    runTask(buffers, {0, pixels, {0, outputs}}, scratch);
  };
  return prepareWinograd(convolution, operands, result, direct,
                         prepareWinogradGuard(convolution, operands[0], result, directPixels));
}

}  // namespace poprt::kernels
