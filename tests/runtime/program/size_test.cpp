#include "runtime/program/size_program.hpp"
#include "runtime/program/view.hpp"
#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

Size batchSize() { return Size::symbol(0, "batch"); }
Size tokenCount() { return Size::symbol(1, "tokens"); }

/// Through a size program, as a request would get it.
int64_t valueOf(const Size& size, int64_t batch, int64_t tokens) {
  SizeProgram program;
  const Size stored = SizeProgramWriter(program, std::array{Sizes{batchSize(), tokenCount()}}).store(size);
  return lookUp(stored, program.run(std::array{Shape{batch, tokens}}));
}

TEST(Size, ProvesWhatModelsRelyOn) {
  const Size batch = batchSize();
  const Size tokens = tokenCount();
  EXPECT_TRUE(isProvenEqual(floorDivide(batch * tokens * 384, batch * 12 * 32), tokens));
  EXPECT_TRUE(isProvenEqual(floorDivide(floorDivide(tokens - 1, 2), 2) + 1, floorDivide(tokens + 3, 4)));
  EXPECT_TRUE(isProvenEqual(*divideExactly(batch * tokens - 2 * batch, tokens - 2), batch));
  EXPECT_TRUE(isProvenAtMost(minOf(tokens, 512), 512));
  EXPECT_TRUE(isProvenEqual(broadcastOf(minOf(tokens, 512), tokens), tokens));
  EXPECT_TRUE(isProvenEqual(broadcastOf(broadcastOf(batch, tokens), batch), broadcastOf(tokens, batch)));
  EXPECT_FALSE(isProvenEqual(batch, tokens) || isProvenDifferent(batch, tokens) || isProvenLess(0, batch));
  EXPECT_EQ(toString(2 * batch + ceilDivide(tokens, 2) * 0 - 1), "2*batch-1");
  EXPECT_ERROR(tokens.number(), "it needs a fixed size, and not 'tokens'");
  EXPECT_ERROR(valueOf(batch * tokens, INT64_MAX, 2), "a size overflows");
}

// Each expression is built twice: as a Size, and as a table of plain numbers for each pair of small symbols.
TEST(Size, SimplifyingAndProvingAgreeWithPlainArithmetic) {
  constexpr int64_t kValues = 7;
  struct Twin {
    Size size;
    Shape values;
  };
  Random random;
  for (int trial = 0; trial < 150; ++trial) {
    std::vector<Twin> twins = {{batchSize()}, {tokenCount()}, {random.between(-3, 5)}, {random.between(1, 4)}};
    for (int64_t at = 0; at < kValues * kValues; ++at) {
      const Shape leaves = {at / kValues, at % kValues, twins[2].size.number(), twins[3].size.number()};
      for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) twins[leaf].values.push_back(leaves[leaf]);
    }
    for (int step = 0; step < 5; ++step) {
      const Twin a = twins[random.between(0, std::ssize(twins) - 1)];
      const Twin b = twins[random.between(0, std::ssize(twins) - 1)];
      const int64_t divisor = random.between(1, 4);
      const int64_t choice = random.between(0, 6);
      const auto sizeOf = [&]() -> Size {
        switch (choice) {
          case 0: return a.size + b.size;
          case 1: return a.size - b.size;
          case 2: return a.size * b.size;
          case 3: return floorDivide(a.size, divisor);
          case 4: return maxOf(a.size, b.size);
          case 5: return minOf(a.size, b.size);
          default: return oneIfLess(a.size, b.size);
        }
      };
      Twin& twin = twins.emplace_back(sizeOf());
      const bool atMost = isProvenAtMost(a.size, b.size);
      const Size broadcast = broadcastOf(a.size, b.size);
      for (int64_t at = 0; at < kValues * kValues; ++at) {
        const int64_t x = a.values[at];
        const int64_t y = b.values[at];
        const auto quotient = static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(divisor)));
        twin.values.push_back(
            Shape{x + y, x - y, x * y, quotient, std::max(x, y), std::min(x, y), x < y ? 1 : 0}[choice]);
        ASSERT_EQ(valueOf(twin.size, at / kValues, at % kValues), twin.values.back()) << toString(twin.size);
        ASSERT_TRUE(!atMost || x <= y) << toString(a.size) << " <= " << toString(b.size);
        if (x != y && x != 1 && y != 1) continue;
        ASSERT_EQ(valueOf(broadcast, at / kValues, at % kValues), x == 1 ? y : x) << toString(broadcast);
      }
    }
  }
}

TEST(Sizes, ReadAsNumbersOnlyWhereTheyAreFixed) {
  Sizes shape = {batchSize(), 3};
  EXPECT_EQ(shape[1], 3);
  EXPECT_THROW(shape[0], OpenSizeError);
  EXPECT_THROW(product(shape), OpenSizeError);
  EXPECT_TRUE(shape != Sizes({-1, 3}) && shape != Sizes({tokenCount(), 3}) && mayBeEqual(shape, {2, 3}));
  shape.set(0, 2);
  EXPECT_EQ(product(shape), 6);
}

TEST(View, OpenTranspositionsCancelThroughAReshape) {
  const Sizes heads = {batchSize(), tokenCount(), 12, 32};
  const View there = View::transposed(heads, Shape{0, 2, 1, 3});
  const View back = View::transposed({batchSize(), 12, tokenCount(), 32}, Shape{0, 2, 1, 3});
  EXPECT_TRUE(compose(back, there).value().isWhole(heads.product()));
  // Pairs of tokens may straddle two heads.
  EXPECT_FALSE(compose(View::transposed({6 * batchSize() * tokenCount(), 2, 32}, Shape{1, 0, 2}), there));
}

TEST(SizeProgram, RefusesWhatAnArchiveShouldNotHold) {
  using enum SizeProgram::Operation;
  const auto run = [](SizeProgram::Instruction instruction) {
    SizeProgram{{{kNumber, 1}, instruction}}.run(std::array{Shape{2}});
  };
  EXPECT_ERROR(run({kAdd, 0, 1}), "no register 1");
  EXPECT_ERROR(run({kInputAxis, 0, 1}), "no axis 1 of input 0");
}

}  // namespace
}  // namespace poprt::test
