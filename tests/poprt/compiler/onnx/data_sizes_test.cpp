// Sizes that a request's data decides, against plain loops or against the same model with that data bound.

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

runtime::ModelRunner runnerForGraph(const std::string& graph) { return {Compiler::compile(onnxModel(graph, 20), {})}; }

Array listOfIntegers(const Shape& values) { return integers({std::ssize(values)}, values); }

/// The model takes `x` and then these. Fed, they must give what they give when bound, or else both must be refused.
void expectFedEqualsBound(runtime::ModelRunner& runner, const std::string& graph, const Array& x,
                          const std::vector<Array>& fed) {
  CompilerOptions options{.ipuVersion = "cpu"};
  std::vector inputs = {x};
  for (const Array& input : fed) {
    options.boundInputs[runner.getExecuteInputs()[inputs.size()].name] = {input.type().info(),
                                                                          std::string(input.evaluate().text())};
    inputs.push_back(input);
  }
  std::vector<Array> expected;
  errorFrom<Error>([&] { expected = compileAndRun(onnxModel(graph, 20), {x}, options); });
  if (expected.empty()) {
    EXPECT_ERROR(runShaped(runner, inputs), "node 'y'");
  } else {
    EXPECT_TRUE(isClose(runShaped(runner, inputs).at(0), expected[0]));
  }
}

TEST(DataSizes, SliceTakesAnyBoundsAndSteps) {
  const std::string graph =
      "g (float[5,4] x, int64[2] a, int64[2] b, int64[2] s) => (float[?,?] y) <int64[2] axes = {1, 0}> { y = Slice(x, "
      "a, b, axes, s) }";
  runtime::ModelRunner runner = runnerForGraph(graph);
  Random random;
  const auto bound = [&] {
    return random.between(0, 5) > 0 ? random.between(-7, 7) : random.pick({INT64_MIN, INT64_MAX});
  };
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    expectFedEqualsBound(
        runner, graph, randomFloats(random, {5, 4}),
        {listOfIntegers({bound(), bound()}), listOfIntegers({bound(), bound()}), listOfIntegers({bound(), bound()})});
  }
}

TEST(DataSizes, ReshapePadTileExpandAndTopKTakeAnyNumbers) {
  for (const auto& [node, count, low, high] :
       std::vector<std::tuple<std::string, int64_t, int64_t, int64_t>>{{"y = Reshape(x, n)", 3, -2, 6},
                                                                       {"y = Pad(x, n)", 4, -3, 2},
                                                                       {"y = Pad<mode = \"wrap\">(x, n)", 4, 0, 5},
                                                                       {"y = Tile(x, n)", 2, -1, 3},
                                                                       {"y = Expand(x, n)", 3, 1, 3},
                                                                       {"y, at = TopK(x, n)", 1, -1, 4}}) {
    const std::string graph = formatted("g (float[2,3] x, int64[{}] n) => (float y) {{ {} }}", count, node);
    runtime::ModelRunner runner = runnerForGraph(graph);
    Random random;
    for (int trial = 0; trial < 60; ++trial) {
      const Shape numbers = random.sizes(count, low, high);
      SCOPED_TRACE(node + toString(numbers));
      expectFedEqualsBound(runner, graph, randomFloats(random, {2, 3}), {listOfIntegers(numbers)});
    }
  }
}

TEST(DataSizes, AShapeThatIsPartlyDataKeepsItsOtherSizes) {
  const runtime::ModelRunner runner =
      runnerForGraph(R"(g (float[24] x, int64[1] n) => (float[?,?,?] y) <int64[2] rest = {-1, 3}> {
    shape = Concat<axis = 0>(n, rest) y = Reshape(x, shape) })");
  EXPECT_THAT(runner.getExecuteOutputs()[0].shape, ElementsAre(-1, -1, 3));
}

TEST(DataSizes, RangeFollowsItsInputs) {
  runtime::ModelRunner runner = runnerForGraph("g (float a, float b, float d) => (float[?] y) { y = Range(a, b, d) }");
  const auto range = [&](double a, double b, double d) {
    return runShaped(runner, {floats({}, {a}), floats({}, {b}), floats({}, {d})}).at(0);
  };
  EXPECT_TRUE(isClose(range(1, 2, 0.25), floats({4}, {1, 1.25, 1.5, 1.75})));
  EXPECT_TRUE(isClose(range(3, 0, -2), floats({2}, {3, 1})));
  EXPECT_TRUE(isClose(range(3, 0, 1), floats({0}, {})));
  EXPECT_ERROR(range(0, 1, 0), "node 'y' has a range that does not end");
  EXPECT_ERROR(range(0, NAN, 1), "node 'y' has a range that does not end");
  EXPECT_ERROR(range(0, 1e10, 1), "maxRequestBytes");
  EXPECT_TRUE(isClose(range(0, 1, 1), floats({1}, {0})));
}

TEST(DataSizes, NonZeroAndUniqueAgreeWithPlainLoops) {
  runtime::ModelRunner runner =
      runnerForGraph(R"(g (int64[n,m] x) => (int64[2,?] at, int64[?] v, int64[?] f, int64[?] i, int64[?] c) {
    at = NonZero(x) v, f, i, c = Unique<sorted = 0>(x) })");
  Random random;
  for (int trial = 0; trial < 100; ++trial) {
    const Shape shape = random.sizes(2, 0, 5);
    const Shape values = random.sizes(product(shape), -1, random.between(0, 4));
    Shape rows, columns, distinct, firsts, inverse, counts;  // NOLINT(readability-isolate-declaration)
    for (int64_t position = 0; const int64_t value : values) {
      if (value != 0) rows.push_back(position / shape[1]);
      if (value != 0) columns.push_back(position % shape[1]);
      inverse.push_back(std::ranges::find(distinct, value) - distinct.begin());
      if (inverse.back() == std::ssize(distinct)) {
        distinct.push_back(value);
        firsts.push_back(position);
        counts.push_back(std::ranges::count(values, value));
      }
      ++position;
    }
    rows.insert(rows.end(), columns.begin(), columns.end());
    const std::vector<Array> outputs = runShaped(runner, {integers(shape, values)});
    EXPECT_TRUE(isClose(outputs[0], integers({2, std::ssize(columns)}, rows)));
    for (std::size_t index = 1; const Shape& expected : {distinct, firsts, inverse, counts})
      EXPECT_TRUE(isClose(outputs[index++], listOfIntegers(expected))) << trial;
  }
}

/// Each box is its top, left, bottom and right.
double overlapOf(const double* a, const double* b) {
  const auto shared = [&](int axis) {
    return std::max(0.0, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const auto area = [](const double* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return shared(0) * shared(1) / (area(a) + area(b) - shared(0) * shared(1));
}

TEST(DataSizes, NonMaxSuppressionAgreesWithPlainLoops) {
  runtime::ModelRunner runner = runnerForGraph(R"(g (float[1,n,4] b, float[1,2,n] s, int64 most) => (int64[?,3] y)
    <float overlap = {0.3001}, float least = {2}> { y = NonMaxSuppression(b, s, most, overlap, least) })");
  Random random;
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t count = random.between(0, 150);
    const int64_t most = random.between(0, 100);
    std::vector<double> boxes;
    for (int64_t box = 0; box < count; ++box) {
      const Shape corner = random.sizes(2, 0, 30);
      for (const int64_t side :
           {corner[0], corner[1], corner[0] + random.between(1, 9), corner[1] + random.between(1, 9)})
        boxes.push_back(static_cast<double>(side));
    }
    const Shape scores = random.sizes(2 * count, 0, 20);
    Shape expected;
    for (const int64_t label : {0, 1}) {
      Shape order = identityPermutation(count);
      std::ranges::stable_sort(order, std::greater(), [&](int64_t box) { return scores[label * count + box]; });
      Shape kept;
      for (const int64_t box : order) {
        const auto hides = [&](int64_t other) { return overlapOf(&boxes[4 * box], &boxes[4 * other]) > 0.3001; };
        if (scores[label * count + box] <= 2 || std::ssize(kept) == most || std::ranges::any_of(kept, hides)) continue;
        kept.push_back(box);
        expected.insert(expected.end(), {0, label, box});
      }
    }
    const std::vector inputs = {floats({1, count, 4}, boxes), Array::of({DataType::F32, {1, 2, count}}, scores),
                                integers({}, {most})};
    EXPECT_TRUE(isClose(runShaped(runner, inputs).at(0), integers({std::ssize(expected) / 3, 3}, expected))) << trial;
  }
}

TEST(DataSizes, AnOutputGoesToTheCallersBufferIfItFits) {
  runtime::ModelRunner runner = runnerForGraph("g (float[3] x) => (int64[1,?] y) { y = NonZero(x) }");
  std::vector<int64_t> buffer = {7, 7};
  const runtime::OutputMemoryView buffers = {{"y", {buffer.data(), 16}}};
  EXPECT_ERROR(runner.run({{"x", {{3}, std::vector<float>{1, 1, 1}}}}, buffers),
               "the buffer for output 'y' has 16 bytes");
  EXPECT_THAT(buffer, ElementsAre(7, 7));
  const std::vector<float> x = {0, 0, 1};
  EXPECT_THAT(runner.runAsync({{"x", {{3}, x}}}, buffers).get().at("y").shape(), ElementsAre(1, 1));
  EXPECT_THAT(buffer, ElementsAre(2, 7));
}

TEST(DataSizes, AChipAsksForTheDataToBeBound) {
  const std::string model = onnxModel("g (float[3] x) => (int64[1,?] y) { y = NonZero(x) }");
  EXPECT_ERROR(Compiler::compile(model, {}, {.ipuVersion = "ipu21"}),
               "depends on data, which must be known when compiling; make it so with --bind");
}

TEST(RareOperators, DetExchangesRowsAndTakesSingularMatrices) {
  runtime::ModelRunner runner = runnerForGraph("g (float[n,3,3] x) => (float[n] y) { y = Det(x) }");
  const Array x =
      floats({3, 3, 3}, {0, 2, 0, 3, 0, 0, 0, 0, 5, 1, 2, 3, 2, 4, 6, 1, 0, 1, 2, -3, 1, 2, 0, -1, 1, 4, 5});
  EXPECT_TRUE(isClose(runShaped(runner, {x}).at(0), floats({3}, {-30, 0, 49})));
}

TEST(RareOperators, MaxRoiPoolTakesTheLargestOfEachBin) {
  runtime::ModelRunner runner = runnerForGraph(
      "g (float[1,1,4,4] x, float[n,5] r) => (float[n,1,2,2] y) { y = MaxRoiPool<pooled_shape = [2, 2], spatial_scale "
      "= 0.5>(x, r) }");
  const Array x = tabulate({DataType::F32, {1, 1, 4, 4}},
                           [](const Shape& at) { return -1.0 - static_cast<double>(4 * at[2] + at[3]); });
  const Array boxes = floats({3, 5}, {0, 0, 0, 6, 6, 0, 1, 1, 5, 5, 0, 4, 4, 10, 10});
  EXPECT_TRUE(isClose(runShaped(runner, {x, boxes}).at(0),
                      floats({3, 1, 2, 2}, {-1, -3, -9, -11, -6, -7, -10, -11, -11, 0, 0, 0})));
  EXPECT_ERROR(runShaped(runner, {x, floats({1, 5}, {1, 0, 0, 1, 1})}), "a box is in image 1");
}

}  // namespace
}  // namespace poprt::test
