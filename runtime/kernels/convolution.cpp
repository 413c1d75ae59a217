// A convolution is a matrix product whose left rows are the input patches of the output pixels. Patches are gathered a
// slice at a time, straight into the buffer that the product reads, so the whole matrix never exists.
#include "runtime/base/parallel.hpp"
#include "runtime/kernels/gemm.hpp"
#include "runtime/kernels/sliding_window.hpp"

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
    for (int64_t row = 0; row < rows.size(); ++row, window_.advance(placement)) {
      const bool padded = window_.touchesPadding(placement);
      const Runs& runs = padded ? singleTaps : mergedTaps;
      float* out = buffer + row * kBufferStride;
      const float* const end = out + depth.size();
      for (int64_t index = runs.firstTap, skipped = runs.skipped; out < end; index += runs.taps, skipped = 0) {
        const SlidingWindow::Tap& tap = window_.taps()[index];
        const int64_t count = std::min(runs.taps * groupChannels_ - skipped, end - out);
        out = padded && !window_.readsInput(placement, tap)
                  ? std::fill_n(out, count, 0.0F)
                  : std::copy_n(input_ + (placement.pixel + tap.pixels) * channels_ + skipped, count, out);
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

  const SlidingWindow& window_;
  const float* input_;
  int64_t channels_;
  int64_t groupChannels_;
};

/// Whether each patch is one input pixel, in order.
bool isPointwise(const program::Window& window) {
  const Shape ones(window.rank(), 1);
  const Shape zeros(window.rank(), 0);
  return window.size == ones && window.strides == ones && window.padBefore == zeros && window.padAfter == zeros;
}

}  // namespace

Kernel prepare(const program::Convolution& convolution, OperandTypes operands, const TensorType& result) {
  const SlidingWindow window(convolution.window, operands[0], result);
  const Finish finish(convolution.epilogue);
  if (convolution.isDepthwise(operands[0], result)) {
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
  const bool pointwise = isPointwise(convolution.window);
  const ProductTasks tasks(convolution.groups, result.count() / outputs, groupOutputs, depth);

  const auto run = [=](const Buffers& buffers) {
    base::parallelFor(tasks.count(), [&](int64_t index, int worker) {
      const auto [group, rows, columns] = tasks[index];
      const float* input = buffers.operand(0) + group * groupChannels;
      const DenseLeftMatrix pixels({input, channels});
      const PatchMatrix patches(window, input, channels, groupChannels);
      const int64_t firstOutput = group * groupOutputs;
      multiply({.left = pointwise ? static_cast<const LeftMatrix&>(pixels) : patches,
                .right = {buffers.operand<std::byte>(1) + group * groupBytes, layout, outputs},
                .depth = depth,
                .result = buffers.result() + firstOutput,
                .resultStride = outputs,
                .finish = finish.boundTo(buffers, firstOutput, firstOutput)},
               rows, columns, buffers.scratch(worker));
    });
  };
  return {run, kProductScratchFloats * kFloatBytes};
}

}  // namespace poprt::kernels
