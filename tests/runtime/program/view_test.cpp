#include "runtime/program/view.hpp"

#include <numeric>

#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

std::vector<int64_t> enumerate(const View& view) {
  std::vector<int64_t> positions;
  forEachPosition(view.shape, [&](const Shape& at) {
    positions.push_back(std::inner_product(at.begin(), at.end(), view.strides.begin(), view.offset.number()));
  });
  return positions;
}

View randomView(Random& random, const Shape& source) {
  View view = View::transposed(source, random.shuffled(identityPermutation(std::ssize(source))));
  for (int64_t axis = 0; axis < std::ssize(source); ++axis) {
    if (random.between(0, 2) > 0) continue;
    const int64_t start = random.between(0, view.shape[axis] - 1);
    const auto step = random.pick<int64_t>({-2, -1, 0, 1, 2});
    const int64_t room = step == 0 ? 3 : (step > 0 ? view.shape[axis] - 1 - start : start) / std::abs(step);
    view.slice(axis, start, random.between(1, room + 1), step);
  }
  return view;
}

TEST(View, AgreesWithEnumeration) {
  Random random;
  int composedCount = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Shape source = random.sizes(random.between(0, 4), 1, 5);
    const View inner = randomView(random, source);
    const std::vector<int64_t> innerPositions = enumerate(inner);
    ASSERT_EQ(enumerate(inner.coalesced()), innerPositions);
    ASSERT_TRUE(inner.staysWithin(std::ranges::max(innerPositions) + 1));
    ASSERT_FALSE(inner.staysWithin(std::ranges::max(innerPositions)));
    ASSERT_EQ(inner.isWhole(product(source)), innerPositions == identityPermutation(product(source)));
    if (const auto permutation = inner.asPermutationOf(source)) {
      ASSERT_EQ(enumerate(View::transposed(source, *permutation)), innerPositions);
    }

    // Shuffling the sizes puts a reshape between the two.
    const View outer = randomView(random, random.flip() ? inner.shape.numbers() : random.shuffled(inner.shape));
    if (const std::optional<View> composed = compose(outer, inner)) {
      ASSERT_EQ(enumerate(*composed), permuted(innerPositions, enumerate(outer)));
      ++composedCount;
    }
  }
  EXPECT_GT(composedCount, 2000);
}

TEST(View, IsCopiedAsEnumerated) {
  Random random;
  for (int trial = 0; trial < 200; ++trial) {
    const Array source = randomArray(random, {random.pick({DataType::U8, DataType::S16, DataType::S32, DataType::S64}),
                                              random.sizes(random.between(0, 4), 1, trial % 10 == 0 ? 24 : 5)});
    const View view = randomView(random, source.type().shape);
    const Shape expected = permuted(source.values<int64_t>(), enumerate(view));
    ASSERT_TRUE(isClose(runKernel(Copy{view}, {source}), Array::of({source.type().element, view.shape}, expected)));
  }
}

}  // namespace
}  // namespace poprt::test
