#pragma once

#include <optional>

#include "poprt/compiler/pack/two_lengths.hpp"

namespace poprt::compiler::pack {

/// A view of a request's tensor, as what it does to each token.
struct TokenView {
  enum class Source { kOwnToken, kFirstToken, kLastToken };

  Source source;
  View view;  // Into one token's elements, with size 1 for the result's token axis.
};

/// Takes apart a Copy whose operand is [outer, tokens, inner], or has no tokens if `inner` is 0. `tokenAxis` is the
/// result's, if it has one. Nothing if the view moves tokens among each other.
std::optional<TokenView> viewOfEachToken(const TwoLengths& model, Value copy, int64_t inner,
                                         std::optional<int64_t> tokenAxis);

}  // namespace poprt::compiler::pack
