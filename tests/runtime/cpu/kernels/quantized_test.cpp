// Quantised products against their formula, in plain loops.
#include <cmath>

#include "runtime/base/integers.hpp"
#include "tests/runtime/cpu/kernels/window_case.hpp"

namespace poprt::test {
namespace {

/// Mostly the extremes, whose products would saturate an int16.
Array extremeBytes(Random& random, const TensorType& type) {
  return tabulate(type, [&](const Shape&) {
    return random.pick({0, 0, 3, 125, 200, 255, 255}) - (type.element == DataType::S8 ? 128 : 0);
  });
}

/// Small ones, with a few of the largest among them.
Array mostlySmallBytes(Random& random, const TensorType& type) {
  return tabulate(type, [&](const Shape&) {
    return (random.between(0, 90) == 0 ? 255 : random.pick({0, 2, 127, 128, 128})) -
           (type.element == DataType::S8 ? 128 : 0);
  });
}

Array packedBytes(const Array& matrix) {
  const TensorType& type = matrix.type();
  return tabulate({DataType::S8, {ceilDiv(type.dim(1), 16), ceilDiv(type.dim(0), 4), 16, 4}},
                  [&, weights = Elements(matrix)](const Shape& at) {
                    const Shape plain = {at[1] * 4 + at[3], at[0] * 16 + at[2]};
                    return plain[0] < type.dim(0) && plain[1] < type.dim(1) ? weights(plain) : 0;
                  });
}

void checkByteSums(Random& random, const WindowCase& given, int64_t channels, int64_t columns, bool depthwise,
                   bool pack) {
  Shape shape = given.input;
  shape.push_back(channels);
  const Array input =
      (random.flip() ? extremeBytes : mostlySmallBytes)(random, {random.pick({DataType::U8, DataType::S8}), shape});
  const QuantizedProduct primitive{.window = given.window, .depthwise = depthwise, .packed = pack};
  const int64_t depth = primitive.depthOf(input.type());
  const int64_t narrowColumns = random.pick({0, 0, 16, 99});
  const Array weights = tabulate({DataType::S8, {depth, columns}}, [&](const Shape& at) {
    return at[1] < narrowColumns ? random.pick({-64, -64, 5, 64}) : random.pick({-128, -128, -3, 127, 127});
  });
  const Array offsets = randomArray(random, {DataType::S32, {columns}});
  const int64_t filler = random.between(0, 255);

  // Each tap inside the input adds how far it is from the filler.
  const int64_t excess = input.type().element == DataType::S8 ? 128 : 0;
  const std::vector<int64_t> x = input.values<int64_t>();
  const std::vector<int64_t> w = weights.values<int64_t>();
  const Sizes result = given.window.slideOver(input.type(), columns);
  std::vector<int64_t> expected;
  forEachPosition(result.part(0, std::ssize(result) - 1), [&](const Shape& pixel) {
    std::vector<int64_t> sums = offsets.values<int64_t>();
    for (int64_t index = 0; index < depth * columns; ++index) sums[index % columns] += filler * w[index];
    given.forEachTap(pixel, [&](const Shape& tap, const Shape& from) {
      int64_t row = 0;
      int64_t start = 0;
      for (std::size_t axis = 0; axis < tap.size(); ++axis) row = row * given.window.size[axis] + tap[axis];
      for (std::size_t axis = 0; axis < from.size(); ++axis) start = start * shape[axis] + from[axis];
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t level = x[start * channels + channel] + excess - filler;
        if (depthwise) sums[channel] += level * w[row * columns + channel];
        for (int64_t column = 0; column < columns && !depthwise; ++column)
          sums[column] += level * w[(row * channels + channel) * columns + column];
      }
    });
    expected.insert(expected.end(), sums.begin(), sums.end());
  });
  const Array unused = randomFloats(random, {columns});
  EXPECT_TRUE(isClose(runKernel(primitive, {input, pack ? packedBytes(weights) : weights,
                                            Array::of({DataType::U8}, std::array{filler}), offsets, unused, unused}),
                      Array::of({DataType::S32, result}, expected)));
}

TEST(QuantizedProduct, SumsAreExact) {
  const auto check = [](Random& random) {
    checkByteSums(random, WindowCase(random), random.pick({1, 3, 8, 37}), random.between(1, 70), false,
                  random.between(0, 3) > 0);
  };
  onEachTarget(40, check);
  Random random;
  for (int trial = 0; trial < 10; ++trial) check(random);  // On VNNI, if there is any.
}

TEST(QuantizedProduct, SumsByTilesAreExact) {
  onEachTarget(1, [](Random& random) {
    for (const auto& [input, channels, columns] :
         {std::tuple(Shape{2, 15, 18}, 16, 5), {{1, 7, 7}, 80, 70}, {{1, 6, 6}, 1824, 1}})
      checkByteSums(random, threeByThree(random, 1, input), channels, columns, false, true);
  });
}

TEST(QuantizedProduct, DepthwiseSumsAreExact) {
  onEachTarget(20, [](Random& random) {
    const int64_t channels = random.between(1, 35);
    checkByteSums(random,
                  threeByThree(random, random.between(1, 2), {2, random.between(3, 5), random.pick({3, 8, 70})}),
                  channels, channels, true, false);
  });
}

// All of the numbers are short in binary, so float32 computes them exactly, and many are ties.
TEST(QuantizedProduct, FinishesByItsFormula) {
  onEachTarget(60, [](Random& random) {
    const auto [rows, columns] = std::pair(random.between(1, 30), random.between(1, 80));
    QuantizedProduct product{.packed = true,
                             .owners = random.flip(),
                             .element = random.pick({DataType::F32, DataType::U8, DataType::S8}),
                             .hasSecond = random.flip(),
                             .weight = 0.5,
                             .residualZero = 3,
                             .residualWeight = 0.25,
                             .offset = -1.5};
    const bool givesBytes = isByte(product.element);
    product.residual = product.hasSecond && random.flip();
    product.first = {givesBytes || random.flip(), -20, 60};
    product.second = {givesBytes || random.flip(), -9, 40};
    product.shift = product.element == DataType::S8 ? -100 : 100;
    product.factor = givesBytes ? 1 : 0.125;
    const auto digits = [&](DataType element, const Shape& shape, double unit) {
      return tabulate({element, shape}, [&](const Shape&) {
        return unit * static_cast<double>(random.between(element == DataType::U8 ? 0 : -9, 9));
      });
    };
    const auto table = [&] { return product.owners && random.flip() ? Shape{3, columns} : Shape{columns}; };
    const Array weights = digits(DataType::S8, {1, columns}, 1);
    std::vector operands = {digits(DataType::U8, {rows, 1}, 1),   packedBytes(weights),
                            digits(DataType::U8, {}, 1),          digits(DataType::S32, table(), 1),
                            digits(DataType::F32, table(), 0.25), digits(DataType::F32, {columns}, 0.5)};
    const Array owners = tabulate({DataType::S32, {rows}}, [&](const Shape&) { return random.between(0, 2); });
    const Array residual = digits(random.pick({DataType::F32, DataType::U8, DataType::S8}), {rows, columns}, 14);
    if (product.owners) operands.push_back(owners);
    if (product.residual) operands.push_back(residual);

    const auto onLevels = [](double x, const Levels& levels) {
      return std::clamp<double>(levels.rounds ? std::nearbyint(x) : x, levels.low, levels.high);
    };
    const std::vector<Elements> read(operands.begin(), operands.end());
    const Array expected = tabulate(
        {product.element, {rows, columns}}, [&, w = Elements(weights), owner = Elements(owners)](const Shape& at) {
          const Shape own = {static_cast<int64_t>(owner({at[0]})), at[1]};
          double x = onLevels((read[0](at) * w(at) + read[3](own)) * read[4](own) + read[5](at), product.first);
          if (product.hasSecond)
            x = onLevels(x * 0.5 + (product.residual ? (read.back()(at) - 3) * 0.25 : 0) - 1.5, product.second);
          return (x + product.shift) * product.factor;
        });
    EXPECT_TRUE(isClose(runKernel(product, operands), expected, 0, 0));
  });
}

TEST(QuantizedProduct, RefusesAnOwnerOutsideItsTables) {
  const Array weights = packedBytes(Array::of({DataType::S8, {1, 1}}, {1}));
  const auto run = [&] {
    runKernel(QuantizedProduct{.packed = true, .owners = true},
              {Array::of({DataType::U8, {1, 1}}, {1}), weights, Array::of({DataType::U8}, {0}),
               Array::of({DataType::S32, {2, 1}}, {0, 0}), floats({1}, {1}), floats({1}, {0}),
               Array::of({DataType::S32, {1}}, {2})});
  };
  EXPECT_THAT(errorFrom(run), testing::HasSubstr("no row 2"));
}

TEST(ToLevels, RoundsHalvesToEvenBeforeAddingTheZeroAndSaturates) {
  onEachTarget(1, [](Random& /*random*/) {
    const Array values = floats({7}, {1, 3, -5, -900, 900, INFINITY, NAN});
    EXPECT_TRUE(
        isClose(runKernel(Elementwise{{{Opcode::kToLevels, {0, 1, 2}}}}, {values, floats({}, {2}), floats({}, {7})}),
                Array::of({DataType::U8, {7}}, {7, 9, 5, 0, 255, 255, 0})));
  });
}

TEST(Pool, OfBytesMatchesThatOfFloats) {
  onEachTarget(10, [](Random& random) {
    const WindowCase given = threeByThree(random, random.between(1, 2), {2, 5, 6});
    const Array bytes =
        extremeBytes(random, {random.pick({DataType::U8, DataType::S8}), {2, 5, 6, random.between(1, 40)}});
    const Pool pool{Reduction::kMax, given.window};
    EXPECT_EQ(runKernel(pool, {bytes}).values<float>(),
              runKernel(pool, {Array::of({DataType::F32, bytes.type().shape}, bytes.values<float>())}).values<float>());
  });
}

}  // namespace
}  // namespace poprt::test
