#include <cmath>
#include <numbers>

#include "runtime/program/narrow_types.hpp"
#include "tests/runtime/cpu/kernels/each_target.hpp"

namespace poprt::test {
namespace {

Array apply(const char* expression, const std::vector<Array>& operands) {
  return runKernel(Elementwise{parseExpression(expression)}, operands);
}

TEST(Elementwise, FunctionsMatchTheStandardLibrary) {
  std::vector<double> values = {0,    1e-30, -1e-8, 1e-3, 88.5,  89,       -87,       -100,
                                -105, 1e4,   -1e4,  3e38, -3e38, INFINITY, -INFINITY, NAN};
  for (int step = -600; step <= 600; ++step) values.push_back(step / 47.0);
  const Array x = floats({std::ssize(values)}, values);

  onEachTarget(1, [&](Random&) {
    const auto check = [&](const char* expression, double (*formula)(double), double absolute) {
      const Array expected =
          tabulate(x.type(), [&, at = Elements(x)](const Shape& position) { return formula(at(position)); });
      EXPECT_TRUE(isClose(apply(expression, {x}), expected, 1e-6, absolute)) << expression;
    };
    check("exp(0)", std::exp, 1e-44);
    check("erf(0)", std::erf, 0);
    check("tanh(0)", std::tanh, 0);
    check("sqrt(0)", std::sqrt, 0);
    check("sigmoid(0)", [](double v) { return 1 / (1 + std::exp(-v)); }, 1e-38);
    check("gelu(0)", [](double v) { return v * (std::erfc(-v / std::numbers::sqrt2) / 2); }, 5e-7);
  });
}

TEST(Elementwise, MinAndMaxLetNanThrough) {
  onEachTarget(1, [](Random&) {
    const std::vector operands = {floats({3}, {NAN, 1, 2}), floats({3}, {0, NAN, 3})};
    EXPECT_TRUE(isClose(apply("min(0,1)", operands), floats({3}, {NAN, NAN, 2})));
    EXPECT_TRUE(isClose(apply("max(0,1)", operands), floats({3}, {NAN, NAN, 3})));
  });
}

TEST(Elementwise, BroadcastsAsPlainLoopsDo) {
  onEachTarget(60, [](Random& random) {
    const Shape shape = random.sizes(random.between(0, 4), 1, random.pick({3, 16}));
    const auto operand = [&](DataType element) {
      Shape own(shape.begin() + random.between(0, std::ssize(shape)), shape.end());
      for (int64_t& size : own) size = random.flip() ? size : 1;
      return randomArray(random, {element, own});
    };
    const std::vector operands = {randomFloats(random, shape), operand(DataType::S64), operand(DataType::BOOL),
                                  operand(DataType::F32)};
    const Elements a(operands[0]);
    const Elements b(operands[1]);
    const Elements condition(operands[2]);
    const Elements c(operands[3]);
    const Array expected = tabulate(
        {DataType::F32, shape}, [&](const Shape& at) { return (condition(at) != 0 ? a(at) * b(at) : c(at)) - a(at); });
    EXPECT_TRUE(isClose(apply("cast.float32(1);multiply(0,4);select(2,5,3);subtract(6,0)", operands), expected));
  });
}

TEST(Elementwise, ConvertsEveryHalfAndRoundsToTheNearest) {
  const Array bits = Array::of({DataType::U16, {65536}}, identityPermutation(65536));
  const Array halves({DataType::F16, {65536}}, bits.evaluate());
  const Array exact = Array::of({DataType::F32, {65536}}, halves.values<float>());
  const Array between =
      tabulate(exact.type(), [at = Elements(exact)](const Shape& i) { return at(i) * (1 + (i[0] % 5 + 1) / 4096.0); });
  const Array nearest = Array::of(halves.type(), between.values<float>());
  onEachTarget(1, [&](Random&) {
    EXPECT_TRUE(isClose(apply("cast.float32(0)", {halves}), exact, 0, 0));
    EXPECT_TRUE(isClose(apply("cast.float16(0)", {between}), nearest, 0, 0));
  });
}

TEST(Elementwise, IntegersNeverTrap) {
  EXPECT_ERROR(apply("divide(0,1)", {integers({}, {1}), integers({}, {0})}), "division by zero");
  const std::vector extreme = {integers({2}, {INT64_MIN, -7}), integers({2}, {-1, 2})};
  EXPECT_TRUE(isClose(apply("divide(0,1)", extreme), integers({2}, {INT64_MIN, -3})));
  EXPECT_TRUE(isClose(apply("remainder(0,1)", extreme), integers({2}, {0, -1})));
  EXPECT_TRUE(isClose(apply("power(0,1)", {integers({3}, {3, 2, -1}), integers({3}, {5, -1, -3})}),
                      integers({3}, {243, 0, -1})));
  EXPECT_TRUE(isClose(apply("cast.int64(0)", {floats({4}, {NAN, 1e30, -INFINITY, -2.9})}),
                      integers({4}, {0, INT64_MAX, INT64_MIN, -2})));
}

TEST(Elementwise, Float8CastsMatchTheirPlainTwins) {
  std::vector<double> values = {0, -0.0, 1e-20, -1e-20, 1e9, INFINITY, -INFINITY, NAN};
  for (int step = -2100; step <= 2100; ++step) values.insert(values.end(), {step / 8.0, step / 16384.0});
  const Array x = floats({std::ssize(values)}, values);
  const Array expected = tabulate(x.type(), [&](const Shape& at) {
    return decodeNarrow(kFloat8,
                        encodeNarrow(kFloat8, std::clamp(2 * static_cast<float>(values[at[0]]), -240.0F, 240.0F)));
  });
  onEachTarget(1, [&](Random&) {
    EXPECT_TRUE(isClose(apply("quantize(0,1);cast.float32(2)", {x, floats({}, {2})}), expected, 0, 0));
  });
}

TEST(Copy, TransposesAsPlainLoopsDo) {
  onEachTarget(40, [](Random& random) {
    const Shape shape = {random.between(1, 2), random.pick<int64_t>({2, 3, 4, 9, 600}), random.between(2, 37)};
    const Array x = randomFloats(random, shape);
    const Array expected = tabulate({DataType::F32, {shape[0], shape[2], shape[1]}},
                                    [values = Elements(x)](const Shape& at) { return values({at[0], at[2], at[1]}); });
    EXPECT_TRUE(isClose(runKernel(Copy{View::transposed(shape, Shape{0, 2, 1})}, {x}), expected, 0, 0));
  });
}

}  // namespace
}  // namespace poprt::test
