#include "runtime/program/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace poprt::program {

View View::transposed(const Shape& source, Dimensions permutation) {
  if (!std::ranges::is_permutation(permutation, identityPermutation(std::ssize(source)))) {
    fail("{} is not a permutation of the axes of {}", toString(permutation), toString(source));
  }
  return {permuted(source, permutation), permuted(stridesOf(source), permutation)};
}

View View::broadcast(const Shape& source, const Shape& shape) {
  if (broadcastShapes(source, shape) != shape) fail("cannot broadcast {} to {}", toString(source), toString(shape));
  View view{shape, Shape(shape.size(), 0)};
  const Shape strides = stridesOf(source);
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    if (source[axis] != 1) view.strides[axis + shape.size() - source.size()] = strides[axis];
  }
  return view;
}

View& View::slice(int64_t axis, int64_t start, int64_t count, int64_t step) {
  offset += start * strides[axis];
  shape[axis] = count;
  if (count > 1) strides[axis] *= step;  // A lone element's step may be as large as it likes.
  return *this;
}

View View::coalesced() const {
  View result{.offset = offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == strides[axis] * shape[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result.shape.empty() ? View{{1}, {1}, offset} : result;
}

bool View::staysWithin(int64_t sourceCount) const {
  if (product(shape) == 0) return true;
  __int128 lowest = offset;
  __int128 highest = offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? lowest : highest) += static_cast<__int128>(strides[axis]) * (shape[axis] - 1);
  }
  return lowest >= 0 && highest < sourceCount;
}

bool View::isWhole(int64_t sourceCount) const { return coalesced() == View{{sourceCount}, {1}}; }

std::optional<Shape> View::asPermutationOf(const Shape& source) const {
  if (offset != 0 || shape.size() != source.size()) return std::nullopt;
  const Shape sourceStrides = stridesOf(source);
  Shape unclaimed = identityPermutation(std::ssize(source));
  Shape permutation;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto match = std::ranges::find_if(unclaimed, [&](int64_t candidate) {
      return source[candidate] == shape[axis] && (shape[axis] == 1 || sourceStrides[candidate] == strides[axis]);
    });
    if (match == unclaimed.end()) return std::nullopt;
    permutation.push_back(*match);
    unclaimed.erase(match);
  }
  return permutation;
}

// Think of a position in the inner result as a number whose digits are the inner coordinates. If each outer axis steps
// one digit, and no digit ever carries into the next, then each outer axis is a multiple of one inner stride.
std::optional<View> compose(const View& outer, const View& inner) {
  if (product(outer.shape) == 0) return std::nullopt;
  const View digits = inner.coalesced();
  const Shape placeValues = stridesOf(digits.shape);

  View result{outer.shape, Shape(outer.shape.size(), 0), digits.offset};
  Shape lowest(placeValues.size());
  for (std::size_t digit = 0; digit < placeValues.size(); ++digit) {
    lowest[digit] = outer.offset / placeValues[digit] % digits.shape[digit];
    result.offset += lowest[digit] * digits.strides[digit];
  }
  Shape highest = lowest;

  for (std::size_t axis = 0; axis < outer.shape.size(); ++axis) {
    const int64_t stride = outer.strides[axis];
    if (outer.shape[axis] == 1 || stride == 0) continue;
    std::size_t digit = 0;
    while (placeValues[digit] > std::abs(stride)) ++digit;
    if (stride % placeValues[digit] != 0) return std::nullopt;
    const int64_t step = stride / placeValues[digit];
    (step < 0 ? lowest : highest)[digit] += step * (outer.shape[axis] - 1);
    if (lowest[digit] < 0 || highest[digit] >= digits.shape[digit]) return std::nullopt;
    result.strides[axis] = step * digits.strides[digit];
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
