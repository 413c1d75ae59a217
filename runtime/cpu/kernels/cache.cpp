// What puts new tokens into a cache of keys and values.
#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/kernels/product_tasks.hpp"

namespace poprt::kernels {
namespace {

template <bool kInterleaved>
void rotateHead(const float* __restrict in, const float* cosines, const float* sines, int64_t pairs,
                float* __restrict out) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t first = kInterleaved ? 2 * pair : pair;
    const int64_t second = kInterleaved ? first + 1 : first + pairs;
    out[first] = in[first] * cosines[pair] - in[second] * sines[pair];
    out[second] = in[second] * cosines[pair] + in[first] * sines[pair];
  }
}

}  // namespace

Kernel prepare(const program::Rotate& rotate, OperandTypes operands, const TensorType& result) {
  const int64_t tokens = result.countBefore(2);
  const int64_t width = result.countFrom(2);
  const int64_t depth = result.dim(3);
  const int64_t positions = operands[2].dim(0);
  const int64_t pairs = operands[2].dim(1);
  const auto turn = rotate.interleaved ? rotateHead<true> : rotateHead<false>;
  return {[=](const Buffers& buffers) {
    base::parallelForRanges(tokens, base::grainFor(width), [&](int64_t begin, int64_t end, int) {
      for (int64_t token = begin; token < end; ++token) {
        const int64_t position = buffers.operand<int64_t>(1)[token];
        if (position < 0 || position >= positions)
          fail("position {} is outside the {} that the model has", position, positions);
        for (int64_t head = token * width; head < (token + 1) * width; head += depth) {
          const float* const in = buffers.operand(0) + head;
          turn(in, buffers.operand(2) + position * pairs, buffers.operand(3) + position * pairs, pairs,
               buffers.result() + head);
          std::copy(in + 2 * pairs, in + depth, buffers.result() + head + 2 * pairs);
        }
      }
    });
  }};
}

Kernel prepare(const program::ExtendCache& /*extend*/, OperandTypes operands, const TensorType& result) {
  const int64_t batch = result.dim(0);
  const int64_t heads = result.dim(1);
  const int64_t length = result.dim(2);
  const int64_t depth = result.dim(3);
  const int64_t pastLength = operands[0].dim(2);
  const int64_t tokens = operands[1].dim(1);
  return {[=](const Buffers& buffers) {
    const auto* const starts = buffers.operand<int64_t>(2);
    for (const int64_t start : std::span(starts, batch)) {
      if (start < 0 || start > pastLength || start + tokens > length)
        fail("{} tokens cannot follow {}, with a past of {} and room for {}", tokens, start, pastLength, length);
    }
    const bool isInPlace = buffers.operands[0] == buffers.resultData && pastLength == length;
    // There are too few heads to share out evenly, so the threads get equal parts of each.
    const int64_t written = (isInPlace ? tokens : length) * depth;
    const int64_t parts = written * heads < base::grainFor(1) ? 1 : base::threadCount();
    base::parallelForRanges(
        batch * heads * parts, parts > 1 ? 1 : base::grainFor(written), [&](int64_t begin, int64_t end, int) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t head = task / parts;
            const int64_t row = head / heads;
            const int64_t start = starts[row];
            const int64_t first = isInPlace ? start : 0;
            const Range own = share(written / depth, parts, task % parts);
            const auto within = [&](int64_t position) {
              return std::clamp(position, first + own.begin, first + own.end);
            };
            float* const cache = buffers.result() + head * length * depth;
            const float* const past = buffers.operand(0) + head * pastLength * depth;
            if (within(0) < within(start))
              std::copy(past + within(0) * depth, past + within(start) * depth, cache + within(0) * depth);
            for (int64_t position = within(start); position < within(start + tokens); ++position)
              std::copy_n(buffers.operand(1) + ((row * tokens + position - start) * heads + head % heads) * depth,
                          depth, cache + position * depth);
            std::fill(cache + within(start + tokens) * depth, cache + within(length) * depth, 0.0F);
          }
        });
  }};
}

}  // namespace poprt::kernels
