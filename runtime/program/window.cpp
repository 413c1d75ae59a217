#include "runtime/program/window.hpp"

namespace poprt::program {

void Window::check() const {
  if (rank() < 1 || rank() > kMaxRank) fail("a window has 1 to {} spatial axes, not {}", kMaxRank, rank());
  const auto expectValues = [&](std::string_view role, const Sizes& values, int64_t lowest) {
    constexpr int64_t kHighest = int64_t{1} << 24;
    bool suits = std::ssize(values) == rank();
    for (int64_t axis = 0; suits && axis < rank(); ++axis)
      suits = !isProvenLess(values.at(axis), lowest) && !isProvenLess(kHighest, values.at(axis));
    if (!suits) {
      fail("the {} must be {} numbers from {} to {}, not {}", role, rank(), lowest, kHighest, toString(values));
    }
  };
  expectValues("window", size, 1);
  expectValues("strides", strides, 1);
  expectValues("dilations", dilations, 1);
  expectValues("padding", padBefore, 0);
  expectValues("padding", padAfter, 0);
  checkShape(size);
}

Sizes Window::slideOver(const TensorType& input, const Size& channels) const {
  check();
  if (input.rank() != rank() + 2) fail("a window of {} does not suit {}", toString(size), toString(input));
  Sizes shape = input.shape;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    const Size padded = padBefore.at(axis) + input.size(axis + 1) + padAfter.at(axis);
    if (isProvenLess(padded, extent(axis)))
      fail("the window spans {}, but the padded input only {}", extent(axis), toString(padded));
    // The bound changes no valid request. It lets later proofs rely on the size not being negative.
    shape.set(axis + 1, maxOf(floorDivide(padded - extent(axis), strides[axis]) + 1, 0));
  }
  shape.set(-1, channels);
  return shape;
}

bool Window::isPointwise() const {
  const Shape ones(rank(), 1);
  const Shape zeros(rank(), 0);
  return size == ones && strides == ones && padBefore == zeros && padAfter == zeros;
}

}  // namespace poprt::program
