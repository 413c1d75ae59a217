#include "runtime/program/view.hpp"

#include <algorithm>
#include <numeric>

namespace poprt::program {

namespace {

/// Of a position in a dense tensor, the coordinate on the axis with this stride. The position keeps what is left.
/// With open sizes this is a guess, which the caller checks.
Size takeCoordinate(Size& position, const Size& stride) {
  Size coordinate;
  if (position.isFixed() && stride.isFixed()) {
    coordinate = floorDivide(position, stride);
  } else if (const std::optional<Size> exact = divideExactly(position, stride)) {
    coordinate = *exact;
  } else {
    for (const Size::Term& term : position.terms())
      coordinate = coordinate + divideExactly(Size::sumOf({term}), stride).value_or(0);
  }
  position = position - coordinate * stride;
  return coordinate;
}

}  // namespace

View View::transposed(const Sizes& source, Dimensions permutation) {
  if (!std::ranges::is_permutation(permutation, identityPermutation(std::ssize(source)))) {
    fail("{} is not a permutation of the axes of {}", toString(permutation), toString(source));
  }
  return {source.select(permutation), stridesOf(source).select(permutation)};
}

View View::broadcast(const Sizes& source, const Sizes& shape) {
  if (!mayBeEqual(broadcastShapes(source, shape), shape))
    fail("cannot broadcast {} to {}", toString(source), toString(shape));
  View view{shape, Sizes(std::ssize(shape), 0)};
  const Sizes strides = stridesOf(source);
  for (int64_t axis = -std::ssize(source); axis < 0; ++axis) {
    const Size size = source.at(axis);
    if (isProvenEqual(size, 1)) continue;
    // An open size may turn out to be 1, and its element is then repeated.
    const bool mayRepeat = !isProvenEqual(size, shape.at(axis));
    view.strides.set(axis, mayRepeat ? strides.at(axis) * oneIfLess(1, size) : strides.at(axis));
  }
  return view;
}

View& View::slice(int64_t axis, const Size& start, const Size& count, int64_t step) {
  offset = offset + start * strides.at(axis);
  shape.set(axis, count);
  // A lone element's step may be as large as it likes.
  if (!isProvenAtMost(count, 1)) strides.set(axis, strides.at(axis) * step);
  return *this;
}

View View::coalesced() const {
  View result{.offset = offset};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Size size = shape.at(axis);
    if (isProvenEqual(size, 1)) continue;
    if (!result.shape.empty() && isProvenEqual(result.strides.at(-1), strides.at(axis) * size)) {
      result.shape.set(-1, result.shape.at(-1) * size);
      result.strides.set(-1, strides.at(axis));
    } else {
      result.shape.push_back(size);
      result.strides.push_back(strides.at(axis));
    }
  }
  return result.shape.empty() ? View{{1}, {1}, offset} : result;
}

bool View::staysWithin(int64_t sourceCount) const {
  if (product(shape) == 0) return true;
  __int128 lowest = offset.number();
  __int128 highest = offset.number();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? lowest : highest) += static_cast<__int128>(strides[axis]) * (shape[axis] - 1);
  }
  return lowest >= 0 && highest < sourceCount;
}

bool View::isWhole(const Size& sourceCount) const { return coalesced() == View{{sourceCount}, {1}}; }

std::optional<Shape> View::asPermutationOf(const Sizes& source) const {
  if (!isProvenEqual(offset, 0) || shape.size() != source.size()) return std::nullopt;
  const Sizes sourceStrides = stridesOf(source);
  Shape unclaimed = identityPermutation(std::ssize(source));
  Shape permutation;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const auto match = std::ranges::find_if(unclaimed, [&](int64_t candidate) {
      return isProvenEqual(source.at(candidate), shape.at(axis)) &&
             (isProvenEqual(shape.at(axis), 1) || isProvenEqual(sourceStrides.at(candidate), strides.at(axis)));
    });
    if (match == unclaimed.end()) return std::nullopt;
    permutation.push_back(*match);
    unclaimed.erase(match);
  }
  return permutation;
}

// Think of a position in the inner result as a number whose digits are the inner coordinates. If each outer axis steps
// one digit, and no digit ever carries into the next, then each outer axis is a multiple of one inner stride. A request
// in which the outer view is empty reads nothing, so each of its sizes may be taken to be at least 1.
std::optional<View> compose(const View& outer, const View& inner) {
  if (isProvenEqual(outer.shape.product(), 0)) return std::nullopt;
  const View digits = inner.coalesced();
  const Sizes placeValues = stridesOf(digits.shape);
  const int64_t digitCount = std::ssize(placeValues);

  View result{outer.shape, Sizes(std::ssize(outer.shape), 0), digits.offset};
  Sizes lowest;
  for (Size position = outer.offset; std::ssize(lowest) < digitCount;) {
    const int64_t digit = std::ssize(lowest);
    lowest.push_back(takeCoordinate(position, placeValues.at(digit)));
    result.offset = result.offset + lowest.at(digit) * digits.strides.at(digit);
  }
  Sizes highest = lowest;

  for (int64_t axis = 0; axis < std::ssize(outer.shape); ++axis) {
    const Size stride = outer.strides.at(axis);
    if (isProvenEqual(outer.shape.at(axis), 1) || isProvenEqual(stride, 0)) continue;
    // The last place value is 1, so some digit always serves.
    int64_t digit = 0;
    while (!divideExactly(stride, placeValues.at(digit))) ++digit;
    const Size step = *divideExactly(stride, placeValues.at(digit));
    const bool ascends = isProvenAtMost(0, step);
    if (!ascends && !isProvenAtMost(step, 0)) return std::nullopt;
    Sizes& reached = ascends ? highest : lowest;
    reached.set(digit, reached.at(digit) + step * (outer.shape.at(axis) - 1));
    result.strides.set(axis, step * digits.strides.at(digit));
  }
  for (int64_t digit = 0; digit < digitCount; ++digit) {
    // A digit that stays at 0 is in range unless the inner view is empty, and then the outer one is too.
    const bool staysInRange =
        isProvenAtMost(0, lowest.at(digit)) &&
        (isProvenEqual(highest.at(digit), 0) || isProvenLess(highest.at(digit), digits.shape.at(digit)));
    if (!staysInRange) return std::nullopt;
  }
  return result;
}

Shape permuted(Dimensions items, Dimensions permutation) {
  Shape result;
  for (const int64_t from : permutation) result.push_back(items[from]);
  return result;
}

Shape inverted(Dimensions permutation) {
  Shape result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Shape identityPermutation(int64_t rank) {
  Shape result(rank);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

}  // namespace poprt::program
