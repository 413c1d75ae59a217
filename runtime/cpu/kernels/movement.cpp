// The kernels that move elements without looking at them.
#include <algorithm>

#include "runtime/base/parallel.hpp"
#include "runtime/cpu/kernels/block_functions.hpp"
#include "runtime/cpu/kernels/prepare.hpp"
#include "runtime/cpu/kernels/strided.hpp"
#include "runtime/cpu/simd/simd.hpp"

namespace poprt::kernels {
namespace {

/// Writes result rows [begin, end), where a row is the last axis.
template <typename T>
void padRows(const program::Pad& pad, const Shape& from, const Shape& to, const Buffers& buffers, int64_t begin,
             int64_t end) {
  const T filler = *buffers.operand<T>(1);
  for (int64_t row = begin; row < end; ++row) {
    bool inside = true;
    int64_t position = 0;
    int64_t stride = from.back();
    for (int64_t axis = std::ssize(to) - 2, rest = row; axis >= 0; rest /= to[axis], stride *= from[axis--]) {
      const int64_t coordinate = rest % to[axis] - pad.before[axis];
      inside = inside && coordinate >= 0 && coordinate < from[axis];
      position += coordinate * stride;
    }
    T* out = buffers.result<T>() + row * to.back();
    std::fill_n(out, to.back(), filler);
    if (inside) std::copy_n(buffers.operand<T>(0) + position, from.back(), out + pad.before.back());
  }
}

template <typename T, typename Index>
Kernel prepareGather(program::Gather gather, int64_t outer, int64_t size, int64_t inner, int64_t indexCount) {
  return {[=](const Buffers& buffers) {
    base::parallelForRanges(outer * indexCount, base::grainFor(inner), [&](int64_t begin, int64_t end, int) {
      const T* block = buffers.operand<T>(0) + begin / indexCount * size * inner;
      for (int64_t row = begin, which = begin % indexCount; row < end; ++row) {
        const int64_t index =
            wrapIndex(buffers.operand<Index>(1)[which], gather.before + size + gather.after) - gather.before;
        T* out = buffers.result<T>() + row * inner;
        if (index < 0 || index >= size) {
          std::fill_n(out, inner, 0);
        } else if (inner == 1) {
          *out = block[index];
        } else {
          std::copy_n(block + index * inner, inner, out);
        }
        if (++which == indexCount) {
          which = 0;
          block += size * inner;
        }
      }
    });
  }};
}

/// For a view of four-byte elements whose last two axes are the other way round in its source.
Kernel prepareTransposition(View view) {
  constexpr int64_t kBlockElements = 8192;
  const int64_t width = view.shape.back();
  const int64_t stride = view.strides.back();
  const int64_t height = view.shape[view.shape.size() - 2];
  const int64_t blockHeight = roundUp(ceilDiv(kBlockElements, width), 16);
  const int64_t blocks = ceilDiv(height, blockHeight);
  view.shape = view.shape.part(0, std::ssize(view.shape) - 2);
  view.strides = view.strides.part(0, std::ssize(view.shape));
  return {[=, count = program::product(view.shape) * blocks](const Buffers& buffers) {
    base::parallelForRanges(count, base::grainFor(width * std::min(height, blockHeight)),
                            [&](int64_t begin, int64_t end, int) {
                              for (int64_t block = begin; block < end; ++block) {
                                const int64_t first = block % blocks * blockHeight;
                                simd::transpose({buffers.operand(0) + positionOf(view, block / blocks) + first, stride,
                                                 buffers.result() + (block / blocks * height + first) * width, width,
                                                 width, std::min(blockHeight, height - first)});
                              }
                            });
  }};
}

}  // namespace

Kernel prepare(const program::Copy& copy, OperandTypes /*operands*/, const TensorType& result) {
  if (const View view = copy.view.coalesced(); result.elementSize() == kFloatBytes && view.shape.size() > 1 &&
                                               view.strides[view.shape.size() - 2] == 1 && view.strides.back() > 1) {
    return prepareTransposition(view);
  }
  return {[view = copy.view.coalesced(), count = result.count(), size = result.elementSize()](const Buffers& buffers) {
    base::parallelForRanges(count, base::grainFor(1), [&](int64_t begin, int64_t end, int) {
      copyThroughView(view, size, buffers.operands[0], begin, end - begin, buffers.result<std::byte>() + begin * size);
    });
  }};
}

Kernel prepare(const program::Reshape& reshape, OperandTypes operands, const TensorType& result) {
  return prepare(program::Copy{View::whole(reshape.shape)}, operands, result);
}

Kernel prepare(const program::Reinterpret& /*reinterpret*/, OperandTypes operands, const TensorType& result) {
  return prepare(program::Reshape{result.shape}, operands, result);
}

Kernel prepare(const program::SizeValues& sizes, OperandTypes /*operands*/, const TensorType& result) {
  return program::withElementType(result.element, [&]<typename T>() -> Kernel {
    return {[values = sizes.values.numbers()](const Buffers& buffers) {
      std::ranges::transform(values, buffers.result<T>(), [](int64_t value) { return static_cast<T>(value); });
    }};
  });
}

Kernel prepare(const program::Choose& /*choose*/, OperandTypes /*operands*/, const TensorType& result) {
  return {[bytes = result.bytes()](const Buffers& buffers) {
    std::copy_n(buffers.operand<std::byte>(*buffers.operand<uint8_t>(0) != 0 ? 1 : 2), bytes,
                buffers.result<std::byte>());
  }};
}

// One thread takes all updates in order, since several may name one row.
Kernel prepare(const program::Scatter& scatter, OperandTypes operands, const TensorType& result) {
  const BlockFunction combine = scatter.combine ? blockFunction({*scatter.combine}, result.element) : nullptr;
  return {[=, updates = operands[1].count()](const Buffers& buffers) {
    const int64_t rows = result.dim(0);
    const int64_t width = result.dim(1);
    const int64_t rowBytes = width * result.elementSize();
    std::copy_n(buffers.operand<std::byte>(0), rows * rowBytes, buffers.result<std::byte>());
    for (int64_t update = 0; update < updates; ++update) {
      const int64_t row =
          wrapIndex(buffers.operand<int64_t>(1)[update], scatter.before + rows + scatter.after) - scatter.before;
      if (row < 0 || row >= rows) continue;
      std::byte* target = buffers.result<std::byte>() + row * rowBytes;
      const std::byte* source = buffers.operand<std::byte>(2) + update * rowBytes;
      if (combine == nullptr) {
        std::copy_n(source, rowBytes, target);
      } else {
        combine({target, source}, target, width);
      }
    }
  }};
}

Kernel prepare(const program::Concat& concat, OperandTypes operands, const TensorType& result) {
  // A row of the result is one row of each operand, side by side. This is where each begins, in bytes.
  std::vector<int64_t> starts = {0};
  for (const TensorType& operand : operands) {
    starts.push_back(starts.back() + operand.countFrom(concat.axis) * operand.elementSize());
  }
  return {[starts, rows = result.countBefore(concat.axis)](const Buffers& buffers) {
    const int64_t parts = std::ssize(starts) - 1;
    const int64_t grain = base::grainFor(starts.back() / parts / kFloatBytes);
    base::parallelForRanges(rows * parts, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const int64_t row = piece / parts;
        const int64_t part = piece % parts;
        const int64_t bytes = starts[part + 1] - starts[part];
        std::copy_n(buffers.operand<std::byte>(part) + row * bytes, bytes,
                    buffers.result<std::byte>() + row * starts.back() + starts[part]);
      }
    });
  }};
}

Kernel prepare(const program::Pad& pad, OperandTypes operands, const TensorType& result) {
  if (result.rank() == 0) return prepare(program::Reshape(), operands, result);
  const auto pads = withElementSize(result.elementSize(), []<typename T>() { return &padRows<T>; });
  return {[pad, pads, from = operands[0].shape, to = result.shape](const Buffers& buffers) {
    base::parallelForRanges(program::product(to) / to.back(), base::grainFor(to.back()),
                            [&](int64_t begin, int64_t end, int) { pads(pad, from, to, buffers, begin, end); });
  }};
}

Kernel prepare(const program::Gather& gather, OperandTypes operands, const TensorType& result) {
  const auto prepareTyped = withElementSize(result.elementSize(), [&]<typename T>() {
    return operands[1].element == DataType::S32 ? &prepareGather<T, int32_t> : &prepareGather<T, int64_t>;
  });
  const TensorType& data = operands[0];
  return prepareTyped(gather, data.countBefore(gather.axis), data.dim(gather.axis), data.countFrom(gather.axis + 1),
                      operands[1].count());
}

}  // namespace poprt::kernels
