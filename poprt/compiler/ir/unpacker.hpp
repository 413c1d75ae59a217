#pragma once

#include "poprt/compiler/ir/builder.hpp"

namespace poprt::compiler::inline ir {

/// Builds the moves between a pack's tokens, which lie end to end, and one row for each of its requests.
///
///   packed [T, ...]        unpacked [M, longest, ...]     A row repeats its last token to the end, so it never holds
///   a a a b b c . .        a a a a                        another request's values: not even a NaN that a mask of
///                          b b b b                        zeros would let through.
///                          c c c c
class Unpacker {
 public:
  /// `starts` and `lengths` are [M].
  Unpacker(Builder& graph, Value starts, Value lengths, int64_t longest);

  int64_t count() const { return graph_.typeOf(sources_).dim(0); }

  /// [M, longest]: whether each place holds a token of the request, and not a repetition.
  Value isToken() const { return isToken_; }

  Value unpack(Value packed) const { return graph_.emit(Gather{0}, {packed, sources_}); }

  /// The same with this number instead of the repetitions.
  Value unpack(Value packed, double filler) const;

  /// `places` is as in PackedAttention.
  Value repack(Value unpacked, Value places) const;

 private:
  Builder& graph_;
  Value isToken_;
  Value sources_;
};

}  // namespace poprt::compiler::inline ir
