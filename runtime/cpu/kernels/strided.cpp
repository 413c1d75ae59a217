#include "runtime/cpu/kernels/strided.hpp"

#include <algorithm>
#include <array>

namespace poprt::kernels {
namespace {

template <typename T>
void copyRun(const T* source, int64_t stride, int64_t count, T* destination) {
  if (stride == 1) {
    std::copy_n(source, count, destination);
  } else if (stride == 0) {
    std::fill_n(destination, count, *source);
  } else {
    for (int64_t index = 0; index < count; ++index) destination[index] = source[index * stride];
  }
}

template <typename T>
void copyElements(const program::View& view, const T* source, int64_t begin, int64_t count, T* destination) {
  const program::Dimensions shape = view.shape;
  const program::Dimensions strides = view.strides;
  const int64_t last = std::ssize(shape) - 1;
  const int64_t runLength = shape[last];
  const int64_t runStride = strides[last];

  std::array<int64_t, program::kMaxRank> coordinates;
  int64_t runStart = view.offset.number();
  for (int64_t axis = last - 1, rest = begin / runLength; axis >= 0; rest /= shape[axis--]) {
    coordinates[axis] = rest % shape[axis];
    runStart += coordinates[axis] * strides[axis];
  }

  for (int64_t skipped = begin % runLength; count > 0; skipped = 0) {
    const int64_t taken = std::min(count, runLength - skipped);
    // Short runs, such as the colours of pixels, are taken many at a time, one element of each in turn.
    constexpr int64_t kShortRun = 4;
    const int64_t runs = runLength <= kShortRun && last > 0 && skipped == 0
                             ? std::min(count / runLength, shape[last - 1] - coordinates[last - 1]) - 1
                             : 0;
    if (runs > 0) {
      const int64_t step = strides[last - 1];
      for (int64_t element = 0; element < runLength; ++element) {
        const T* const from = source + (runStart + element * runStride);
        for (int64_t run = 0; run < runs; ++run) destination[run * runLength + element] = from[run * step];
      }
      destination += runs * runLength;
      count -= runs * runLength;
      runStart += runs * step;
      coordinates[last - 1] += runs;
    }
    copyRun(source + (runStart + skipped * runStride), runStride, taken, destination);
    destination += taken;
    count -= taken;
    for (int64_t axis = last - 1; axis >= 0; --axis) {
      runStart += strides[axis];
      if (++coordinates[axis] < shape[axis]) break;
      runStart -= strides[axis] * shape[axis];
      coordinates[axis] = 0;
    }
  }
}

}  // namespace

void copyThroughView(const program::View& view, int64_t elementSize, const void* source, int64_t begin, int64_t count,
                     void* destination) {
  withElementSize(elementSize, [&]<typename T>() {
    copyElements(view, static_cast<const T*>(source), begin, count, static_cast<T*>(destination));
  });
}

}  // namespace poprt::kernels
