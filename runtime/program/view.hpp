// Strided views: the one form that transposing, slicing, reversing and broadcasting all take.
#pragma once

#include <optional>

#include "runtime/program/tensor_type.hpp"

namespace poprt::program {

/// Element (i, j, ...) of the view is element `offset + i * strides[0] + j * strides[1] + ...` of a flat source.
///
///   source [2,3]   transposed: shape [3,2], strides [1,3]   column 1, twice: shape [2,2], strides [3,0], offset 1
///     a b c          a d                                      b b
///     d e f          b e                                      e e
///                    c f
///
/// Sizes may be open. What a function then says of the view is proven for every request.
struct View {
  Sizes shape;
  Sizes strides;
  Size offset;

  bool isFixed() const { return shape.isFixed() && strides.isFixed() && offset.isFixed(); }

  static View whole(const Sizes& shape) { return {shape, stridesOf(shape)}; }

  /// Axis `i` of the view is axis `permutation[i]` of the source.
  static View transposed(const Sizes& source, Dimensions permutation);
  static View broadcast(const Sizes& source, const Sizes& shape);

  /// Keeps `count` positions along an axis, from `start` and `step` apart.
  View& slice(int64_t axis, const Size& start, const Size& count, int64_t step = 1);

  /// The same elements in the same order with as few axes as possible, and at least one.
  View coalesced() const;

  bool staysWithin(int64_t sourceCount) const;

  /// Whether it reads the whole source in order, and so is only a reshape.
  bool isWhole(const Size& sourceCount) const;

  /// The permutation, if the view is a transposition of `source`.
  std::optional<Shape> asPermutationOf(const Sizes& source) const;

  bool operator==(const View& other) const {
    return shape == other.shape && strides == other.strides && isProvenEqual(offset, other.offset);
  }
};

/// One view that reads from `inner`'s source what `outer` reads from `inner`'s result, if strides can express that.
std::optional<View> compose(const View& outer, const View& inner);

/// `items[permutation[0]], items[permutation[1]], ...`
Shape permuted(Dimensions items, Dimensions permutation);
Shape inverted(Dimensions permutation);
Shape identityPermutation(int64_t rank);

}  // namespace poprt::program
