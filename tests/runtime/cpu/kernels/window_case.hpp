#pragma once

#include "tests/runtime/cpu/kernels/each_target.hpp"

namespace poprt::test {

struct WindowCase {
  Window window;
  Shape input;  // Without the channels.

  explicit WindowCase(Random& random) {
    const int64_t rank = random.between(1, 3);
    window = {random.sizes(rank, 1, 3), random.sizes(rank, 1, 2), random.sizes(rank, 1, 2), random.sizes(rank, 0, 2),
              random.sizes(rank, 0, 2)};
    if (random.between(0, 5) == 0) window = {Shape(rank, 1), Shape(rank, 1), Shape(rank, 1), Shape(rank), Shape(rank)};
    input = {random.between(1, 2)};
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t least = window.extent(axis) - window.padBefore[axis] - window.padAfter[axis];
      input.push_back(std::max<int64_t>(least, 1) + random.between(0, axis == rank - 1 ? 24 / rank : 2));
    }
  }

  Array randomInput(Random& random, int64_t channels) const {
    Shape shape = input;
    shape.push_back(channels);
    return randomFloats(random, shape);
  }

  /// Visits each tap that lies inside the input, and the position that it reads.
  void forEachTap(const Shape& output, const std::function<void(Shape tap, Shape from)>& visit) const {
    forEachPosition(window.size, [&](const Shape& tap) {
      Shape from = output;
      for (int64_t axis = 0; axis < window.rank(); ++axis) {
        from[axis + 1] =
            output[axis + 1] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.padBefore[axis];
        if (from[axis + 1] < 0 || from[axis + 1] >= input[axis + 1]) return;
      }
      visit(tap, from);
    });
  }
};

inline WindowCase threeByThree(Random& random, int64_t stride, const Shape& input) {
  WindowCase given(random);
  given.window = {{3, 3}, {stride, stride}, {1, 1}, random.sizes(2, 0, 2), random.sizes(2, 0, 2)};
  given.input = input;
  return given;
}

}  // namespace poprt::test
