// The kernels that work along an axis, against plain loops.
#include <cmath>
#include <numeric>

#include "tests/runtime/cpu/kernels/each_target.hpp"

namespace poprt::test {
namespace {

/// An array of rank 3, with one axis long enough to span several blocks and tasks.
Array randomBlock(Random& random, DataType element) {
  Shape shape = random.sizes(3, 1, 6);
  shape[random.between(0, 2)] = random.pick({1, 33, 700});
  return randomArray(random, {element, shape});
}

std::vector<double> lineThrough(const Elements& values, Shape at, int64_t axis, int64_t length) {
  std::vector<double> line;
  for (at[axis] = 0; at[axis] < length; ++at[axis]) line.push_back(values(at));
  return line;
}

double sumOf(const std::vector<double>& line) { return std::reduce(line.begin(), line.end()); }

TEST(Reduce, MatchesPlainLoops) {
  using enum Reduction;
  onEachTarget(80, [](Random& random) {
    const Reduce reduce{random.pick({kSum, kMean, kMax, kMin, kArgMax, kArgMin}), random.between(0, 2)};
    const Array input = randomBlock(random, reduce.reduction == kMean || random.flip() ? DataType::F32 : DataType::S32);
    TensorType type = input.type();
    const int64_t length = type.dim(reduce.axis);
    type.shape.set(reduce.axis, 1);
    if (reduce.reduction >= kArgMax) type.element = DataType::S64;
    const Array expected = tabulate(type, [&, values = Elements(input)](const Shape& at) {
      const std::vector<double> line = lineThrough(values, at, reduce.axis, length);
      switch (reduce.reduction) {
        case kSum: return sumOf(line);
        case kMean: return sumOf(line) / static_cast<double>(length);
        case kMax: return std::ranges::max(line);
        case kMin: return std::ranges::min(line);
        case kArgMax: return static_cast<double>(std::ranges::max_element(line) - line.begin());
        default: return static_cast<double>(std::ranges::min_element(line) - line.begin());
      }
    });
    EXPECT_TRUE(isClose(runKernel(reduce, {input}), expected, 1e-5, 1e-5));
  });
}

TEST(CumulativeSum, MatchesPlainLoops) {
  onEachTarget(20, [](Random& random) {
    const Array input = randomBlock(random, DataType::S64);
    const int64_t axis = random.between(0, 2);
    const Array expected = tabulate(input.type(), [&, values = Elements(input)](const Shape& at) {
      return sumOf(lineThrough(values, at, axis, at[axis] + 1));
    });
    EXPECT_TRUE(isClose(runKernel(CumulativeSum{axis}, {input}), expected));
  });
}

TEST(Normalization, MatchesPlainLoops) {
  onEachTarget(20, [](Random& random) {
    const int64_t length = random.pick<int64_t>({1, random.between(2, 70), 5000});
    // Far from zero, where a careless softmax overflows and a careless variance cancels.
    const Array input = tabulate({DataType::F32, {3, length}}, [&](const Shape&) { return random.real(95, 105); });
    const std::vector operands = {input, randomFloats(random, {length}), randomFloats(random, {length})};
    const Elements x(input);
    const Elements scale(operands[1]);
    const Elements bias(operands[2]);
    std::vector<double> softmax;
    std::vector<double> layerNorm;
    for (int64_t row = 0; row < 3; ++row) {
      const std::vector<double> line = lineThrough(x, {row, 0}, 1, length);
      const double mean = sumOf(line) / static_cast<double>(length);
      double exponentials = 0;
      double variance = 0;
      for (const double value : line) {
        exponentials += std::exp(value);
        variance += (value - mean) * (value - mean) / static_cast<double>(length);
      }
      for (int64_t column = 0; column < length; ++column) {
        softmax.push_back(std::exp(line[column]) / exponentials);
        layerNorm.push_back((line[column] - mean) / std::sqrt(variance + 0.01) * scale({column}) + bias({column}));
      }
    }
    EXPECT_TRUE(isClose(runKernel(Softmax(), {input}), floats({3, length}, softmax), 1e-5, 0));
    EXPECT_TRUE(isClose(runKernel(LayerNorm{0.01F}, operands), floats({3, length}, layerNorm), 1e-4, 1e-4));
  });
}

TEST(Movement, MatchesPlainLoops) {
  onEachTarget(30, [](Random& random) {
    const Array input = randomBlock(random, random.pick({DataType::U8, DataType::F32, DataType::S64}));
    const Elements values(input);
    const int64_t axis = random.between(0, 2);
    const int64_t size = input.type().dim(axis);

    const Shape indices = random.sizes(5, -size, size - 1);
    TensorType picked = input.type();
    picked.shape.set(axis, 5);
    const Array gathered = tabulate(picked, [&](Shape at) {
      at[axis] = (indices[at[axis]] + size) % size;
      return values(at);
    });
    EXPECT_TRUE(isClose(runKernel(Gather{axis}, {input, Array::of({DataType::S32, {5}}, indices)}), gathered));

    TensorType joined = input.type();
    joined.shape.set(axis, joined.dim(axis) + 5);
    const Array concatenated = tabulate(joined, [&, first = Elements(gathered)](Shape at) {
      if (at[axis] < 5) return first(at);
      at[axis] -= 5;
      return values(at);
    });
    EXPECT_TRUE(isClose(runKernel(Concat{axis}, {gathered, input}), concatenated));

    const Pad pad{random.sizes(3, 0, 2), random.sizes(3, 0, 2)};
    TensorType grown = input.type();
    for (int i = 0; i < 3; ++i) grown.shape.set(i, grown.dim(i) + pad.before[i] + pad.after[i]);
    const Array padded = tabulate(grown, [&](Shape at) {
      for (int i = 0; i < 3; ++i) {
        at[i] -= pad.before[i];
        if (at[i] < 0 || at[i] >= input.type().dim(i)) return 42.0;
      }
      return values(at);
    });
    EXPECT_TRUE(isClose(runKernel(pad, {input, Array::of({grown.element}, {42})}), padded));
  });
}

}  // namespace
}  // namespace poprt::test
