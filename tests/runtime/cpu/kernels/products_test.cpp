// Matmul, convolution, pooling and attention against their definitions, in plain loops and double precision.
#include <cmath>
#include <numbers>

#include "runtime/base/integers.hpp"
#include "runtime/cpu/kernels/winograd.hpp"
#include "tests/runtime/cpu/kernels/window_case.hpp"

namespace poprt::test {
namespace {

/// Adds a random epilogue's operands, and applies it to the plain product.
Array addEpilogue(Random& random, Epilogue& epilogue, std::vector<Array>& operands, const Array& product) {
  epilogue = {.bias = random.flip(), .residual = random.flip()};
  if (random.flip()) epilogue.low = -0.5;
  if (random.flip()) epilogue.high = 2;
  if (random.between(0, 2) == 0) epilogue.activation = Opcode::kGelu;
  const TensorType& type = product.type();
  const Elements bias(epilogue.bias ? operands.emplace_back(randomFloats(random, {type.dim(-1)})) : floats({}, {0}));
  const Elements residual(epilogue.residual ? operands.emplace_back(randomArray(random, type)) : floats({}, {0}));
  return tabulate(type, [&, sums = Elements(product)](const Shape& at) {
    const double x = std::clamp<double>(sums(at) + bias(at) + residual(at), epilogue.low, epilogue.high);
    return epilogue.activation ? x / 2 * (1 + std::erf(x / std::numbers::sqrt2)) : x;
  });
}

/// [depth..., groups * columns] -> [groups, panels, depth, 16]
Array packed(const Array& weights, int64_t groups) {
  const int64_t columns = weights.type().dim(-1) / groups;
  const int64_t depth = weights.type().countBefore(weights.type().rank() - 1);
  return tabulate({DataType::F32, {groups, ceilDiv(columns, 16), depth, 16}},
                  [&, values = weights.values<double>()](const Shape& at) {
                    const int64_t column = at[1] * 16 + at[3];
                    return column < columns ? values[(at[2] * groups + at[0]) * columns + column] : 0;
                  });
}

double toleranceFor(int64_t depth) { return 2e-7 * static_cast<double>(depth + 8); }

void checkMatMul(Random& random, const Shape& leftShape, const Shape& rightShape, bool pack) {
  std::vector operands = {randomFloats(random, leftShape), randomFloats(random, rightShape)};
  const int64_t depth = leftShape.back();
  Shape shape =
      broadcastShapes(Shape(leftShape.begin(), leftShape.end() - 2), Shape(rightShape.begin(), rightShape.end() - 2));
  shape.insert(shape.end(), {leftShape.end()[-2], rightShape.back()});
  const Array product = tabulate({DataType::F32, shape},
                                 [&, left = Elements(operands[0]), right = Elements(operands[1])](const Shape& at) {
                                   double sum = 0;
                                   Shape inLeft = at;
                                   Shape inRight = at;
                                   for (int64_t k = 0; k < depth; ++k) {
                                     inLeft.back() = inRight.end()[-2] = k;
                                     sum += left(inLeft) * right(inRight);
                                   }
                                   return sum;
                                 });

  MatMul matMul;
  const Array expected = addEpilogue(random, matMul.epilogue, operands, product);
  if (pack) {
    matMul.packedColumns = rightShape.back();
    operands[1] = runKernel(Reshape{{ceilDiv(rightShape.back(), 16), depth, 16}}, {packed(operands[1], 1)});
  }
  EXPECT_TRUE(isClose(runKernel(matMul, operands), expected, 1e-5, toleranceFor(depth)));
}

TEST(MatMul, MatchesPlainLoops) {
  onEachTarget(60, [](Random& random) {
    const int64_t depth = random.between(0, 40);
    const bool pack = random.flip();
    const Shape batch = random.sizes(2, 1, 3);
    const Shape left = {random.pick<int64_t>({1, batch[0]}), batch[1], random.between(1, 20), depth};
    Shape right = {depth, random.between(1, 70)};
    if (!pack) right.insert(right.begin(), {batch[0], random.pick<int64_t>({1, batch[1]})});
    checkMatMul(random, left, right, pack);
  });
}

TEST(MatMul, MatchesPlainLoopsAcrossBlocks) {
  onEachTarget(1, [](Random& random) {
    for (const bool pack : {false, true}) {
      checkMatMul(random, {301, 9}, {9, 403}, pack);
      checkMatMul(random, {13, 1024}, {1024, 35}, pack);
      checkMatMul(random, {1, 777}, {777, 260}, pack);
    }
  });
}

void checkConvolution(Random& random, const WindowCase& given, int64_t groups, int64_t channels, int64_t outputs,
                      bool pack) {
  Shape weightShape = given.window.size;
  weightShape.insert(weightShape.end(), {channels, groups * outputs});
  std::vector operands = {given.randomInput(random, groups * channels), randomFloats(random, weightShape)};

  const TensorType type{DataType::F32, given.window.slideOver(operands[0].type(), groups * outputs)};
  const Array product =
      tabulate(type, [&, input = Elements(operands[0]), weights = Elements(operands[1])](const Shape& at) {
        double sum = 0;
        given.forEachTap(at, [&](Shape tap, Shape from) {
          tap.insert(tap.end(), {0, at.back()});
          for (int64_t& channel = tap.end()[-2]; channel < channels; ++channel) {
            from.back() = at.back() / outputs * channels + channel;
            sum += input(from) * weights(tap);
          }
        });
        return sum;
      });

  Convolution convolution{given.window, groups};
  const Array expected = addEpilogue(random, convolution.epilogue, operands, product);
  if (pack) {
    convolution.packedColumns = outputs;
    operands[1] = packed(operands[1], groups);
  }
  EXPECT_TRUE(isClose(runKernel(convolution, operands), expected, 1e-5, toleranceFor(27 * channels)));
}

TEST(Convolution, MatchesPlainLoops) {
  onEachTarget(90, [](Random& random) {
    const WindowCase given(random);
    const bool depthwise = random.between(0, 2) == 0;
    const int64_t groups = depthwise ? random.between(2, 35) : random.pick({1, 1, 3});
    const int64_t channels = depthwise ? 1 : random.pick({1, 3, 8, 53});
    const int64_t outputs = depthwise ? 1 : random.between(1, channels > 8 ? 3 : 20);
    checkConvolution(random, given, groups, channels, outputs, !depthwise && random.flip());
  });
}

TEST(Convolution, OfWideImagesMatchesPlainLoops) {
  onEachTarget(6, [](Random& random) {
    WindowCase given(random);
    given.input.back() += 100;
    checkConvolution(random, given, random.between(1, 2), random.pick({1, 3, 17}), random.between(1, 3), random.flip());
  });
}

TEST(Convolution, ByWinogradMatchesPlainLoops) {
  onEachTarget(1, [](Random& random) {
    for (const auto& [input, channels, outputs] :
         {std::tuple(Shape{1, 13, 15}, 35, 17), {{3, 15, 14}, 16, 16}, {{2, 10, 10}, 17, 70}}) {
      const WindowCase given = threeByThree(random, 1, input);
      const TensorType type = given.randomInput(random, channels).type();
      ASSERT_TRUE(kernels::suitsWinograd({given.window, 1, {}, outputs}, {&type, 1},
                                         {DataType::F32, given.window.slideOver(type, outputs)}));
      checkConvolution(random, given, 1, channels, outputs, true);
    }
  });
}

TEST(Convolution, Depthwise3x3MatchesPlainLoops) {
  onEachTarget(20, [](Random& random) {
    const WindowCase given =
        threeByThree(random, random.between(1, 2), {2, random.between(3, 5), random.between(3, 9)});
    checkConvolution(random, given, random.between(2, 35), 1, 1, false);
  });
}

TEST(Convolution, WideDepthwiseMatchesPlainLoops) {
  onEachTarget(6, [](Random& random) {
    WindowCase given = threeByThree(random, random.pick({1, 1, 2}), {1, 7, random.between(14, 30)});
    given.window.size = {random.between(1, 7), random.pick({5, 7})};
    checkConvolution(random, given, random.between(2, 20), 1, 1, false);
  });
}

TEST(Convolution, ByWinogradTakesHalfWeights) {
  onEachTarget(1, [](Random& random) {
    const Array input = randomFloats(random, {2, 8, 8, 40});
    const Array weights = randomArray(random, {DataType::F16, {1, 2, 360, 16}});
    const Array wide = Array::of({DataType::F32, weights.type().shape}, weights.values<float>());
    const Convolution convolution{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1, {}, 32};
    EXPECT_TRUE(isClose(runKernel(convolution, {input, weights}), runKernel(convolution, {input, wide}), 0, 0));
  });
}

TEST(MatMul, OfBytesIsExact) {
  const auto check = [](Random& random) {
    const auto [rows, depth, columns] = std::tuple(random.between(1, 21), random.between(1, 30), random.between(1, 90));
    const Array left =
        tabulate({DataType::U8, {rows, depth}}, [&](const Shape&) { return random.pick({0, 1, 200, 255, 255}); });
    const Array right = tabulate({DataType::S8, {depth, columns}},
                                 [&](const Shape&) { return random.pick({-128, -128, -3, 127, 127}); });
    const Elements weights(right);
    const Array expected = tabulate({DataType::S32, {rows, columns}}, [&, values = Elements(left)](const Shape& at) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += values({at[0], k}) * weights({k, at[1]});
      return sum;
    });
    const Array panels =
        tabulate({DataType::S8, {ceilDiv(columns, 16), ceilDiv(depth, 4), 16, 4}}, [&](const Shape& at) {
          const Shape plain = {at[1] * 4 + at[3], at[0] * 16 + at[2]};
          return plain[0] < depth && plain[1] < columns ? weights(plain) : 0;
        });
    EXPECT_TRUE(isClose(runKernel(MatMul(), {left, right}), expected));
    EXPECT_TRUE(isClose(runKernel(MatMul{.packedColumns = columns}, {left, panels}), expected));
  };
  onEachTarget(15, check);
  Random random;
  for (int trial = 0; trial < 15; ++trial) check(random);  // On VNNI, if there is any.
}

TEST(Pool, MatchesPlainLoops) {
  onEachTarget(60, [](Random& random) {
    const WindowCase given(random);
    const Array input = given.randomInput(random, random.between(1, 35));
    const Pool pool{random.pick({Reduction::kMax, Reduction::kMean}), given.window};
    const TensorType type{DataType::F32, given.window.slideOver(input.type(), input.type().dim(-1))};
    const Array expected = tabulate(type, [&, values = Elements(input)](const Shape& at) {
      double largest = -INFINITY;
      double sum = 0;
      double count = 0;
      given.forEachTap(at, [&](const Shape&, const Shape& from) {
        largest = std::max(largest, values(from));
        sum += values(from);
        ++count;
      });
      return pool.reduction == Reduction::kMax ? largest : sum / count;
    });
    EXPECT_TRUE(isClose(runKernel(pool, {input}), expected));
  });
}

TEST(Attention, MatchesPlainLoops) {
  onEachTarget(25, [](Random& random) {
    const int64_t batch = random.between(1, 2);
    const int64_t heads = random.between(1, 3);
    const auto [queries, keys] = random.pick<std::pair<int64_t, int64_t>>({{1, 1}, {7, 19}, {150, 5}, {3, 400}});
    const int64_t depth = random.between(1, 20);
    const TensorType type{DataType::F32, {batch, queries, heads, random.between(1, 20)}};
    std::vector operands = {randomFloats(random, {batch, queries, heads, depth}),
                            randomFloats(random, {batch, keys, heads, depth}),
                            randomFloats(random, {batch, keys, heads, type.dim(3)})};
    const Shape maskShape = {random.pick<int64_t>({1, batch}), random.pick<int64_t>({1, heads}),
                             random.pick<int64_t>({1, queries}), keys};
    const auto maskValue = [&](const Shape&) { return random.flip() ? random.real(-1, 1) : -INFINITY; };
    const Elements mask(random.flip() ? operands.emplace_back(tabulate({DataType::F32, maskShape}, maskValue))
                                      : floats({}, {0}));
    const Attention attention{0.3F, random.flip()};

    const Elements query(operands[0]);
    const Elements key(operands[1]);
    const Elements value(operands[2]);
    std::vector<double> weights(keys);
    const Array expected = tabulate(type, [&](const Shape& at) {
      double total = 0;
      double sum = 0;
      for (int64_t t = 0; t < keys; ++t) {
        if (at[3] == 0) {
          double score = 0;
          for (int64_t d = 0; d < depth; ++d) score += query({at[0], at[1], at[2], d}) * key({at[0], t, at[2], d});
          weights[t] = std::exp(attention.scale * score + mask({at[0], at[2], at[1], t}));
        }
        total += weights[t];
        sum += weights[t] * value({at[0], t, at[2], at[3]});
      }
      return total == 0 && attention.nanToZero ? 0 : sum / total;
    });
    EXPECT_TRUE(isClose(runKernel(attention, operands), expected));
  });
}

TEST(MatMul, TakesHalfWeightsAndRoundsHalfPartials) {
  onEachTarget(1, [](Random& random) {
    const Array left = randomFloats(random, {7, 400});
    const Array weights = randomArray(random, {DataType::F16, {5, 400, 16}});
    const MatMul matMul{.packedColumns = 70};
    const Array wide = Array::of({DataType::F32, weights.type().shape}, weights.values<float>());
    EXPECT_TRUE(isClose(runKernel(matMul, {left, weights}), runKernel(matMul, {left, wide}), 0, 0));

    // After the first 16 products the sum is 4096, where halves are 4 apart. Each further 16 add only 1.
    const Array terms =
        tabulate({DataType::F16, {1, 144}}, [](const Shape& at) { return at[1] < 16 ? 256 : 1.0 / 16; });
    const Array ones = tabulate({DataType::F16, {144, 1}}, [](const Shape&) { return 1; });
    EXPECT_THAT(runKernel(MatMul(), {terms, ones}).values<float>(), ElementsAre(4104));
    EXPECT_THAT(runKernel(MatMul{{.halfPartials = true}}, {terms, ones}).values<float>(), ElementsAre(4096));
  });
}

TEST(Epilogue, LetsNanThrough) {
  onEachTarget(1, [](Random&) {
    const MatMul clamped{.epilogue = {.low = 0, .high = 6}};
    EXPECT_TRUE(
        isClose(runKernel(clamped, {floats({3, 1}, {NAN, -1, 7}), floats({1, 1}, {1})}), floats({3, 1}, {NAN, 0, 6})));
  });
}

TEST(Convolution, ByWinogradRoundsEachResultRelativeToItsOwnWindow) {
  onEachTarget(3, [](Random& random) {
    const int64_t pad = random.between(0, 2);
    const Shape hole = {random.between(0, 6), random.between(0, 8)};
    const Shape outlier = {random.between(0, 13), random.between(0, 17)};
    const Array input = tabulate({DataType::F32, {2, 14, 18, 16}}, [&](const Shape& at) {
      if (at[0] == 0) return at[1] == outlier[0] && at[2] == outlier[1] ? 1e9 : 0.3;
      return at[1] >= hole[0] && at[1] < hole[0] + 5 && at[2] >= hole[1] && at[2] < hole[1] + 9 ? 0 : 0.7;
    });
    const Array weights = tabulate({DataType::F32, {1, 1, 144, 16}}, [](const Shape&) { return 0.1; });
    const Elements pixels(input);
    const Array expected = tabulate({DataType::F32, {2, 12 + 2 * pad, 16 + 2 * pad, 16}}, [&](const Shape& at) {
      double sum = 0;
      for (int64_t y = std::max<int64_t>(0, at[1] - pad); y < std::min<int64_t>(14, at[1] - pad + 3); ++y) {
        for (int64_t x = std::max<int64_t>(0, at[2] - pad); x < std::min<int64_t>(18, at[2] - pad + 3); ++x)
          sum += 16 * 0.1 * pixels({at[0], y, x, 0});
      }
      return sum;
    });
    const Convolution convolution{{{3, 3}, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}}, 1, {}, 16};
    EXPECT_TRUE(isClose(runKernel(convolution, {input, weights}), expected, 1e-4, 0));
  });
}

TEST(Convolution, ByWinogradKeepsAnInfinityInItsWindows) {
  onEachTarget(1, [](Random&) {
    const Array input = tabulate({DataType::F32, {1, 10, 18, 16}},
                                 [](const Shape& at) { return at == Shape{0, 2, 2, 5} ? INFINITY : 1; });
    const Array ones = tabulate({DataType::F32, {1, 1, 144, 16}}, [](const Shape&) { return 1; });
    const Array expected = tabulate({DataType::F32, {1, 8, 16, 16}},
                                    [](const Shape& at) { return at[1] <= 2 && at[2] <= 2 ? INFINITY : 144; });
    EXPECT_TRUE(
        isClose(runKernel(Convolution{{{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1, {}, 16}, {input, ones}), expected));
  });
}

}  // namespace
}  // namespace poprt::test
