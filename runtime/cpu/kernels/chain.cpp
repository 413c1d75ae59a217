// Takes a chain of convolutions and pools down an image a strip at a time. Between two stages lies a buffer of a few
// rows, which stays in the cache. Rows that the next strip needs again move to its top, so none is computed twice.
//
//   input  --stage 0-->  | kept rows |  --stage 1-->  | kept rows |  --stage 2-->  result
//                        | new rows  |                | new rows  |
#include <cstring>
#include <map>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/gemm.hpp"

namespace poprt::kernels {
namespace {

constexpr int64_t kMostBufferBytes = int64_t{384} * 1024;

class Chain {
 public:
  explicit Chain(std::span<const Stage> stages) {
    for (std::size_t firstOperand = 0; const Stage& stage : stages) {
      links_.push_back({stage, infer(stage.primitive, stage.operands), firstOperand});
      firstOperand += stage.operands.size();
    }
    const TensorType& result = links_.back().result;
    int64_t stripRows = 1;
    while (stripRows < result.dim(1) && placeBuffers(stripRows + 1) <= kMostBufferBytes) ++stripRows;
    bufferBytes_ = placeBuffers(stripRows);

    const int64_t bands = std::min(result.dim(1), ceilDiv(base::threadCount(), result.dim(0)));
    for (int64_t band = 0; band < bands; ++band)
      bands_.push_back(planBand(share(result.dim(1), bands, band), stripRows));
  }

  int64_t tasks() const { return links_.back().result.dim(0) * std::ssize(bands_); }
  int64_t scratchBytes() const { return bufferBytes_ + kernelScratchBytes_; }

  void run(const Buffers& buffers, int64_t task, std::byte* scratch) const {
    const int64_t item = task / std::ssize(bands_);
    for (const Strip& strip : bands_[task % std::ssize(bands_)]) {
      const Link& link = links_[strip.link];
      const std::size_t count = link.stage.operands.size();
      std::array<const void*, 4> operands{};
      std::ranges::copy(buffers.operands.subspan(link.firstOperand, count), operands.begin());
      const auto advance = [&](const void*& address, int64_t bytes) {
        address = static_cast<const std::byte*>(address) + bytes;
      };

      const TensorType& input = link.stage.operands[0];
      if (strip.link > 0) operands[0] = scratch + links_[strip.link - 1].buffer;
      advance(operands[0], ((strip.link > 0 ? 0 : item * input.dim(1)) + strip.inputRow) * bytesOfRow(input));
      const int64_t rowBytes = bytesOfRow(link.result);
      const int64_t offset = (item * link.result.dim(1) + strip.firstRow) * rowBytes;
      if (const auto* epilogue = epilogueOf(link.stage.primitive); epilogue != nullptr && epilogue->residual)
        advance(operands[count - 1], offset);

      std::byte* result = buffers.result<std::byte>() + (&link == &links_.back() ? offset : 0);
      if (&link != &links_.back()) {
        std::byte* buffer = scratch + link.buffer;
        std::memmove(buffer, buffer + strip.keptRows.begin * rowBytes, strip.keptRows.size() * rowBytes);
        result = buffer + strip.keptRows.size() * rowBytes;
      }
      // Within a loop, the kernel's own run on this thread alone, as worker 0.
      if (strip.kernel)
        strip.kernel->run({std::span(operands).first(count), result, scratch + bufferBytes_, kernelScratchBytes_});
    }
  }

 private:
  struct Link {
    Stage stage;
    TensorType result;
    std::size_t firstOperand;
    int64_t buffer = 0;  // Where its result's rows are in the scratch.

    const program::Window& window() const { return *windowOf(stage.primitive); }

    /// The input rows under these rows of the result, padding included.
    Range reach(Range rows) const {
      const int64_t top = rows.begin * window().strides[0] - window().padBefore[0];
      return {top, top + (rows.size() - 1) * window().strides[0] + window().extent(0)};
    }
    Range inputsOf(Range rows) const {
      return {std::max<int64_t>(reach(rows).begin, 0), std::min(reach(rows).end, stage.operands[0].dim(1))};
    }
  };

  /// One stage's work on one strip.
  struct Strip {
    std::size_t link;
    std::shared_ptr<const Kernel> kernel;  // Null if it has no new rows.
    int64_t inputRow;                      // In the buffer before it, or in the image.
    int64_t firstRow;
    Range keptRows;  // Of its buffer.
  };

  static int64_t bytesOfRow(const TensorType& type) { return type.countFrom(2) * kFloatBytes; }

  /// Returns the size of them all, when the last stage takes this many rows at a time.
  int64_t placeBuffers(int64_t rows) {
    constexpr int64_t kCacheLine = 64;
    int64_t bytes = 0;
    for (std::size_t index = links_.size() - 1; index > 0; --index) {
      Link& before = links_[index - 1];
      rows = std::min(links_[index].reach({0, rows}).size(), before.result.dim(1));
      before.buffer = std::exchange(bytes, bytes + roundUp(rows * bytesOfRow(before.result), kCacheLine));
    }
    return bytes;
  }

  std::vector<Strip> planBand(Range band, int64_t stripRows) {
    std::vector<Strip> strips;
    std::vector<Range> held(links_.size());
    for (int64_t first = band.begin; first < band.end; first += stripRows) {
      const std::vector<Range> before = held;
      held.back() = {first, std::min(first + stripRows, band.end)};
      for (std::size_t index = links_.size() - 1; index > 0; --index)
        held[index - 1] = links_[index].inputsOf(held[index]);
      for (std::size_t index = 0; index < links_.size(); ++index) {
        const Range fresh{std::max(held[index].begin, before[index].end), held[index].end};
        const Range kept{held[index].begin - before[index].begin, fresh.begin - before[index].begin};
        const int64_t inputRow =
            fresh.size() == 0 ? 0 : links_[index].inputsOf(fresh).begin - (index > 0 ? held[index - 1].begin : 0);
        strips.push_back({index, kernelFor(index, fresh), inputRow, fresh.begin, kept.size() > 0 ? kept : Range()});
      }
    }
    return strips;
  }

  std::shared_ptr<const Kernel> kernelFor(std::size_t index, Range rows) {
    if (rows.size() == 0) return nullptr;
    const Link& link = links_[index];
    const Range inputs = link.inputsOf(rows);
    Stage part = link.stage;
    program::Window& window = *windowOf(part.primitive);
    window.padBefore.set(0, inputs.begin - link.reach(rows).begin);
    window.padAfter.set(0, link.reach(rows).end - inputs.end);
    std::shared_ptr<const Kernel>& kernel =
        kernels_[{static_cast<int64_t>(index), rows.size(), window.padBefore[0], window.padAfter[0]}];
    if (kernel) return kernel;

    const auto cut = [](TensorType& type, Range own) { type.shape = {1, own.size(), type.dim(2), type.dim(3)}; };
    cut(part.operands[0], inputs);
    if (const auto* epilogue = epilogueOf(part.primitive); epilogue != nullptr && epilogue->residual)
      cut(part.operands.back(), rows);
    kernel = std::make_shared<Kernel>(makeKernel(part.primitive, part.operands));
    kernelScratchBytes_ = std::max(kernelScratchBytes_, kernel->scratchBytes);
    return kernel;
  }

  std::vector<Link> links_;
  std::vector<std::vector<Strip>> bands_;  // Of an image. Each is one task.
  std::map<Shape, std::shared_ptr<const Kernel>> kernels_;
  int64_t bufferBytes_ = 0;
  int64_t kernelScratchBytes_ = 0;
};

}  // namespace

bool slidesDownImages(const Stage& stage, const TensorType& result) {
  const program::Window* window = windowOf(stage.primitive);
  return window != nullptr && window->rank() == 2 && result.element == DataType::F32 && stage.operands[0].count() > 0 &&
         result.count() > 0 &&
         std::max({window->padBefore[0] + 1, window->padAfter[0] + 1, window->strides[0]}) <= window->extent(0);
}

Kernel makeChainKernel(std::span<const Stage> stages) {
  const auto chain = std::make_shared<const Chain>(stages);
  const auto run = [chain](const Buffers& buffers) {
    base::parallelFor(chain->tasks(),
                      [&](int64_t task, int worker) { chain->run(buffers, task, buffers.scratch<std::byte>(worker)); });
  };
  return {run, chain->scratchBytes()};
}

}  // namespace poprt::kernels
