// A pack holds the tokens of several requests, with one row for each token. A Copy reads its operand through a view: an
// offset, and a stride for each axis of the result, all counted in elements of one request's flat operand. To run on a
// pack, it must be restated as a view of one row: that of the token itself, or of its request's first or last token.
// This file does that, or finds that the Copy moves data between tokens in some other manner, and so cannot be packed.
//
// The operand of one request is [outer, length, inner], with the tokens in the middle. One token's row is [outer,
// inner]. An offset or a stride is a distance in the operand, and is made of whole steps along `outer` and a rest:
//
//   distance = outerSteps * length * inner + rest
//
// One number does not show that split. But the model was imported at two lengths, and only the first term depends on
// the length. So the difference between the two distances gives outerSteps, and from that follows the rest.
//
// For example, [2 heads, length, 4] has a stride of 40 between heads at length 10, and of 20 at length 5. That is one
// outer step and no rest. In one token's row, [2, 4], the heads are then 1 * 4 + 0 = 4 apart.
#include "poprt/compiler/pack/token_view.hpp"

namespace poprt::compiler::pack {
namespace {

struct Distance {
  int64_t outerSteps;
  int64_t rest;

  /// The same distance in one token's row, given that `rest` does not leave the token.
  int64_t inRow(int64_t inner) const { return outerSteps * inner + rest; }
};

/// Splits a distance that is `full` at the model's length and `shorter` at its second length. Nothing if it depends on
/// the length in some other manner than the formula above.
std::optional<Distance> splitDistance(const TwoLengths& model, int64_t inner, int64_t full, int64_t shorter) {
  const int64_t differencePerStep = (model.length - model.shortLength) * inner;
  const int64_t outerSteps = differencePerStep == 0 ? 0 : (full - shorter) / differencePerStep;
  if (outerSteps * differencePerStep != full - shorter) return std::nullopt;
  return Distance{outerSteps, full - outerSteps * model.length * inner};
}

}  // namespace

// `inner` is 0 if the operand has no tokens. `tokenAxis` is the result's, if it has any.
std::optional<TokenView> viewOfEachToken(const TwoLengths& model, Value copy, int64_t inner,
                                         std::optional<int64_t> tokenAxis) {
  const View& full = model.graph[copy].as<Copy>()->view;
  const View& shorter = model.twinOf(copy).as<Copy>()->view;  // The same node at the second length.
  TokenView result{TokenView::Source::kFirstToken, full};

  // The offset tells which token the view starts in. The last token starts at length * inner - inner, which splits into
  // one outer step too many and a negative rest.
  std::optional<Distance> offset = splitDistance(model, inner, full.offset.number(), shorter.offset.number());
  if (!offset) return std::nullopt;
  if (offset->rest < 0) {
    result.source = TokenView::Source::kLastToken;
    offset = {offset->outerSteps - 1, offset->rest + inner};
  }
  result.view.offset = offset->inRow(inner);

  // The rests alone. If they add up to a position outside `inner`, the view reaches into a neighbouring token.
  View rests{full.shape, Shape(full.shape.size()), offset->rest};

  for (int64_t axis = 0; axis < std::ssize(full.shape); ++axis) {
    if (full.shape[axis] == 1) continue;  // Its stride is never used.
    const std::optional<Distance> stride = splitDistance(model, inner, full.strides[axis], shorter.strides[axis]);
    if (!stride) return std::nullopt;
    if (axis != tokenAxis) {
      result.view.strides.set(axis, stride->inRow(inner));
      rests.strides.set(axis, stride->rest);
      continue;
    }

    // The result's token axis must either repeat one token, with a stride of 0, or go through all of them in order.
    result.view.shape.set(axis, 1);
    if (full.strides[axis] == 0) continue;
    const bool stepsToNextToken = stride->outerSteps == 0 && stride->rest == inner;
    if (!stepsToNextToken || result.source != TokenView::Source::kFirstToken) return std::nullopt;
    result.source = TokenView::Source::kOwnToken;
  }

  const bool operandHasTokens = inner != 0;
  if (operandHasTokens && !rests.staysWithin(inner)) return std::nullopt;
  return result;
}

}  // namespace poprt::compiler::pack
