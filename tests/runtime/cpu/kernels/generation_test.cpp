#include <bit>
#include <cmath>

#include "runtime/base/integers.hpp"
#include "tests/runtime/cpu/kernels/each_target.hpp"

namespace poprt::test {
namespace {

TEST(BlockMatMulKernel, AgreesWithPlainLoops) {
  onEachTarget(40, [](Random& random) {
    const BlockMatMul product{random.pick<int64_t>({4, 8}), random.pick<int64_t>({16, 32, 128}), random.between(1, 70),
                              random.flip()};
    const int64_t rows = random.pick({1, 2, 9, 150});
    const int64_t depth = random.between(1, rows > 9 ? 40 : 300);
    const Shape table = {ceilDiv(product.columns, 16), ceilDiv(depth, product.blockSize), 16};
    const int64_t largest = (1 << product.bits) - 1;
    // Whole multiples of 1/127 of their group's largest, so that rounding them changes nothing. The extremes come
    // often.
    const Array left = tabulate({DataType::F32, {rows, depth}}, [&](const Shape& at) {
      return static_cast<double>(at[1] % 32 == 0 || at[0] == 1 ? 127 : random.between(-127, 127)) *
             static_cast<double>(1 + at[1] / 32 % 3) / 64;
    });
    const Array codes = tabulate({DataType::U8, {table[0], table[1] * product.blockSize * product.bits / 32, 16, 4}},
                                 [&](const Shape& at) { return at[2] == 0 ? 255 : random.between(0, 255); });
    const Array scales = tabulate({DataType::F32, table},
                                  [&](const Shape&) { return static_cast<double>(random.between(-64, 64)) / 1024; });
    const Elements scaleAt(scales);
    const Array halves = tabulate({DataType::U16, table}, [&](const Shape& at) {
      return std::bit_cast<uint32_t>(static_cast<float>(scaleAt(at))) >> 16;
    });
    std::vector operands = {left, codes, random.flip() ? scales : halves};
    const bool hasZeros = random.flip();
    const Array zeros = tabulate({DataType::F32, table}, [&](const Shape&) {
      return hasZeros ? random.between(0, largest) : (largest + 1) / 2;
    });
    if (hasZeros) operands.push_back(zeros);

    const Elements leftAt(left);
    const Elements codeAt(codes);
    const Elements zeroAt(zeros);
    const Array expected = tabulate({DataType::F32, {rows, product.columns}}, [&](const Shape& at) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t bit = k * product.bits;
        const auto byte = static_cast<int64_t>(codeAt({at[1] / 16, bit / 32, at[1] % 16, bit / 8 % 4}));
        const Shape block = {at[1] / 16, k / product.blockSize, at[1] % 16};
        sum += leftAt({at[0], k}) * (static_cast<double>(byte >> bit % 8 & largest) - zeroAt(block)) * scaleAt(block);
      }
      return sum;
    });
    EXPECT_TRUE(isClose(runKernel(product, operands), expected, 1e-5, 2e-5 * static_cast<double>(largest)));
  });
}

TEST(BlockMatMulKernel, LetsNanAndInfinityShow) {
  onEachTarget(1, [](Random& random) {
    const Array left = tabulate({DataType::F32, {3, 32}}, [](const Shape& at) {
      return at[1] != 5 || at[0] == 2 ? 0 : at[0] == 0 ? NAN : INFINITY;
    });
    const std::vector operands = {left, randomArray(random, {DataType::U8, {1, 4, 16, 4}}),
                                  randomFloats(random, {1, 1, 16})};
    EXPECT_TRUE(isClose(runKernel(BlockMatMul{4, 32, 1, true}, operands), floats({3, 1}, {NAN, NAN, 0})));
  });
}

TEST(CachedAttentionKernel, AgreesWithPlainLoops) {
  onEachTarget(24, [](Random& random) {
    const CachedAttention attention{0.7F, random.pick({0.0F, 1.5F}), random.pick<int64_t>({0, 0, 1, 7, 140})};
    const int64_t queries = random.pick({1, 1, 2, 20});
    const int64_t sharing = random.between(1, 5);
    const int64_t depth = random.between(1, 20);
    const int64_t length = queries + random.between(0, queries == 1 ? 300 : 20);
    const Shape starts = {random.pick({int64_t{0}, random.between(0, length - queries)}), length - queries};
    const Array query = randomFloats(random, {2, queries, 2 * sharing, depth});
    // What lies past a row's end must not matter.
    const auto cache = [&] {
      return tabulate({DataType::F32, {2, 2, length, depth}},
                      [&](const Shape& at) { return at[2] < starts[at[0]] + queries ? random.real(-1, 1) : NAN; });
    };
    const std::vector operands = {query, cache(), cache(), integers({2}, starts)};
    const Elements queryAt(query);
    const Elements keyAt(operands[1]);
    const Elements valueAt(operands[2]);
    std::vector<double> expected;
    forEachPosition({2, queries, 2 * sharing}, [&](const Shape& at) {
      const int64_t own = starts[at[0]] + at[1];
      std::vector<double> sums(depth);
      double total = 0;
      for (int64_t key = own; key >= 0 && (attention.window == 0 || key > own - attention.window); --key) {
        double score = 0;
        for (int64_t d = 0; d < depth; ++d)
          score += attention.scale * queryAt({at[0], at[1], at[2], d}) * keyAt({at[0], at[2] / sharing, key, d});
        const double weight =
            std::exp(attention.softcap > 0 ? attention.softcap * std::tanh(score / attention.softcap) : score);
        total += weight;
        for (int64_t d = 0; d < depth; ++d) sums[d] += weight * valueAt({at[0], at[2] / sharing, key, d});
      }
      for (const double sum : sums) expected.push_back(sum / total);
    });
    EXPECT_TRUE(isClose(runKernel(attention, operands), floats(query.type().shape, expected), 1e-4, 1e-5));
  });
}

}  // namespace
}  // namespace poprt::test
