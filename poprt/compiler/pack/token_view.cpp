// A position in the operand is o * length * inner + t * inner + i. Its values at two lengths give o, and so the rest.
#include "poprt/compiler/pack/token_view.hpp"

namespace poprt::compiler {

std::optional<TokenView> viewOfEachToken(const TwoLengths& model, Value copy, int64_t inner,
                                         std::optional<int64_t> axis) {
  const View& full = model.graph[copy].as<Copy>()->view;
  const View& shorter = model.twinOf(copy).as<Copy>()->view;
  const int64_t growth = (model.length - model.shortLength) * inner;
  bool exact = true;
  const auto split = [&](int64_t position, int64_t twin) {
    const int64_t outer = growth == 0 ? 0 : (position - twin) / growth;
    exact = exact && outer * growth == position - twin;
    return std::pair(outer, position - outer * model.length * inner);
  };

  TokenView result{TokenView::Source::kFirstToken, full};
  auto [outer, within] = split(full.offset, shorter.offset);
  if (within < 0) {  // Counted back from the end.
    result.source = TokenView::Source::kLastToken;
    within += inner;
    --outer;
  }
  result.view.offset = outer * inner + within;
  View withinToken{full.shape, Shape(full.shape.size()), within};
  for (int64_t each = 0; each < std::ssize(full.shape); ++each) {
    if (full.shape[each] == 1) continue;
    const auto [outerStride, innerStride] = split(full.strides[each], shorter.strides[each]);
    if (each != axis) {
      result.view.strides[each] = outerStride * inner + innerStride;
      withinToken.strides[each] = innerStride;
      continue;
    }
    result.view.shape[each] = 1;
    if (full.strides[each] == 0) continue;
    exact = exact && outerStride == 0 && innerStride == inner && result.source == TokenView::Source::kFirstToken;
    result.source = TokenView::Source::kOwnToken;
  }
  return exact && (inner == 0 || withinToken.staysWithin(inner)) ? std::optional(result) : std::nullopt;
}

}  // namespace poprt::compiler
