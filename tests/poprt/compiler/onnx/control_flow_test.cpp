// Bodies that are kept: If, Loop and Scan, and the sequences and optionals that pass through them.
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

runtime::ModelRunner keepingBodies(const std::string& graph, const std::string& precision = "fp32") {
  return {Compiler::compile(onnxModel(graph, 20), {}, {.ipuVersion = "cpu", .precision = precision})};
}

Array flagOf(bool value) { return Array::of({DataType::BOOL}, {value ? 1.0 : 0.0}); }

std::size_t archiveBytesOf(const std::string& graph) {
  const Folder folder;
  Compiler::compileAndExport(onnxModel(graph), {}, folder / "model.popef");
  return std::filesystem::file_size(folder / "model.popef");
}

/// Adds the trip's number to x on each trip, and collects the sums.
std::string countingLoop(int64_t trips) {
  return formatted(R"(g (float[2] x) => (float[2] y, float[?,2] all) <int64 trips = {{{}}}> {{
    y, all = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] s) => (bool on, float[2] n, float[2] c) {{
      on = Identity(go) f = Cast<to = 1>(i) n = Add(s, f) c = Identity(n) }}> }})",
                   trips);
}

std::string lstmOfSteps(int64_t steps) {
  return formatted("g (float[{},1,2] x, float[1,8,2] w) => (float y) {{ y = LSTM<hidden_size = 2>(x, w, w) }}", steps);
}

TEST(ControlFlow, AnArchiveDoesNotGrowWithTripsOrSteps) {
  EXPECT_LE(archiveBytesOf(countingLoop(1'000'000)), archiveBytesOf(countingLoop(100)) + 128);
  EXPECT_LE(archiveBytesOf(lstmOfSteps(100'000)), archiveBytesOf(lstmOfSteps(100)) + 128);
}

TEST(ControlFlow, ALongLoopWithFixedShapesStillTakesBareMemory) {
  const std::vector<Array> outputs = compileAndRun(onnxModel(countingLoop(3000)), {floats({2}, {0, 1})});
  EXPECT_TRUE(isClose(outputs[1], tabulate({DataType::F32, {3000, 2}}, [](const Shape& at) {
                        return static_cast<double>(at[0] * (at[0] + 1)) / 2 + static_cast<double>(at[1]);
                      })));
}

TEST(ControlFlow, TheLimitOnUnrollingCountsNestedBodies) {
  const std::string model =
      onnxModel(R"(g (float[6000,1,1] x, float[1,1,1] w) => (float y) <int64 trips = {1000}, int64[1] one = {1}> {
    y = Loop(trips, "", x) <body = b (int64 i, bool go, float[6000,1,1] s) => (bool on, float[6000,1,1] n) {
      on = Identity(go) all = RNN<hidden_size = 1>(s, w, w) n = Squeeze(all, one) }> })");
  EXPECT_ERROR(Compiler::compile(model, {}, {.ipuVersion = "ipu21"}), "past the limit of 16384 trips and steps");
  EXPECT_EQ(Compiler::compile(model, {})->getPopefModel()->metadata.ipuVersion(), 0);
}

TEST(ControlFlow, CarriedValuesChangeAllAtOnce) {
  for (const char* precision : {"fp32", "fp16"}) {
    runtime::ModelRunner runner = keepingBodies(R"(g (float[?] a, float[?] b, int64 trips) => (float[?] y, float[?] z) {
      y, z = Loop(trips, "", a, b) <body = l (int64 i, bool go, float[?] p, float[?] q) => (bool on, float[?] s, float[?] t) {
        on = Identity(go) s = Identity(q) m = Neg(p) t = Concat<axis = 0>(m, q) }> })",
                                                precision);
    std::vector<double> first = {1};
    std::vector<double> second = {2, 3};
    for (int64_t trips = 0; trips < 12; ++trips) {
      const std::vector<Array> outputs =
          runShaped(runner, {floats({1}, {1}), floats({2}, {2, 3}), integers({}, {trips})});
      EXPECT_TRUE(isClose(outputs[0], floats({std::ssize(first)}, first)));
      EXPECT_TRUE(isClose(outputs[1], floats({std::ssize(second)}, second)));
      std::ranges::transform(first, first.begin(), std::negate());
      first.insert(first.end(), second.begin(), second.end());
      std::swap(first, second);
    }
  }
}

TEST(ControlFlow, AnIfInALoopInALoop) {
  // For each number from 1 to n, the Collatz steps that take it to 1.
  runtime::ModelRunner runner = keepingBodies(
      R"(g (int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}> {
    y = Loop(n, "") <body = outer (int64 i, bool go) => (bool on, int64 steps) {
      on = Identity(go) start = Add(i, one) enters = Greater(start, one)
      last, steps = Loop("", enters, start, zero) <body = inner (int64 j, bool g, int64 v, int64 s) => (bool more, int64 w, int64 t) {
        r = Mod(v, two) isEven = Equal(r, zero)
        w = If(isEven) <then_branch = a () => (int64 h) { h = Div(v, two) },
                        else_branch = b () => (int64 u) { m = Mul(v, three) u = Add(m, one) }>
        t = Add(s, one) more = Greater(w, one) }> }> })");
  EXPECT_TRUE(isClose(runShaped(runner, {integers({}, {9})}).at(0), integers({9}, {0, 1, 7, 2, 5, 8, 16, 3, 19})));
  EXPECT_TRUE(isClose(runShaped(runner, {integers({}, {-1})}).at(0), integers({0}, {})));
}

TEST(ControlFlow, WhatDoesNotRunIsNotChecked) {
  runtime::ModelRunner runner =
      keepingBodies(R"(g (float[n] x, bool c) => (float[?] y) <int64[1] three = {3}, float[2] pair = {1, 2}> {
    y = If(c) <then_branch = a () => (float[?] t) { t = Reshape(x, three) },
               else_branch = b () => (float[?] e) { e = Add(x, pair) }> })");
  EXPECT_TRUE(isClose(runShaped(runner, {floats({3}, {4, 5, 6}), flagOf(true)}).at(0), floats({3}, {4, 5, 6})));
  EXPECT_TRUE(isClose(runShaped(runner, {floats({2}, {4, 5}), flagOf(false)}).at(0), floats({2}, {5, 7})));
  EXPECT_ERROR(runShaped(runner, {floats({2}, {4, 5}), flagOf(true)}), "node 't' cannot reshape");
  EXPECT_ERROR(runShaped(runner, {floats({3}, {4, 5, 6}), flagOf(false)}), "node 'e'");
}

TEST(ControlFlow, WhatFollowsALoopIsCheckedOnlyAfterIt) {
  runtime::ModelRunner runner =
      keepingBodies(R"(g (float[1] x, int64 trips) => (float[2,2] y) <int64[2] square = {2, 2}> {
    grown = Loop(trips, "", x) <body = b (int64 i, bool go, float[?] s) => (bool on, float[?] n) { on = Identity(go) n = Concat<axis = 0>(s, x) }>
    y = Reshape(grown, square) })");
  EXPECT_TRUE(isClose(runShaped(runner, {floats({1}, {7}), integers({}, {3})}).at(0), floats({2, 2}, {7, 7, 7, 7})));
  EXPECT_ERROR(runShaped(runner, {floats({1}, {7}), integers({}, {2})}), "node 'y' cannot reshape");
}

TEST(ControlFlow, AScanOutputMustKeepItsShape) {
  runtime::ModelRunner runner = keepingBodies(R"(g (int64[n] lengths) => (float[?,?] y) {
    y = Scan<num_scan_inputs = 1, body = b (int64 length) => (float[?] row) <int64[1] zero = {0}> {
      shape = Unsqueeze(length, zero) row = ConstantOfShape(shape) }>(lengths) })");
  EXPECT_TRUE(isClose(runShaped(runner, {integers({2}, {2, 2})}).at(0), floats({2, 2}, {0, 0, 0, 0})));
  EXPECT_TRUE(isClose(runShaped(runner, {integers({0}, {})}).at(0), floats({0, 0}, {})));
  EXPECT_ERROR(runShaped(runner, {integers({2}, {1, 3})}), "node 'y' stacks tensors that differ in shape");
}

TEST(ControlFlow, ALoopThatChangesARankIsUnrolledIfItsTripsAreKnown) {
  const auto graph = [](const char* inputs, const char* constants) {
    return formatted(R"(g (float[n] x{}) => (float y) <int64[1] zero = {{0}}{}> {{
      y = Loop(trips, "", x) <body = b (int64 i, bool go, float s) => (bool on, float m) {{ on = Identity(go) m = Unsqueeze(s, zero) }}> }})",
                     inputs, constants);
  };
  runtime::ModelRunner runner = keepingBodies(graph("", ", int64 trips = {2}"));
  EXPECT_TRUE(isClose(runShaped(runner, {floats({2}, {1, 2})}).at(0), floats({1, 1, 2}, {1, 2})));
  EXPECT_ERROR(keepingBodies(graph(", int64 trips", "")), "ranks must be fixed");
}

TEST(ControlFlow, WhatOnlyLaterTripsRunNeedNotSuitTheFirst) {
  const auto loopOver = [](const char* step) {
    return formatted(
        R"(g (int64 n, float[1] x) => (float[?] y) <int64 zero = {{0}}, int64 last = {{-1}}, float[2,2] w = {{1, 2, 3, 4}}> {{
      none = SequenceEmpty()
      all = Loop(n, "", none) <body = b (int64 i, bool go, seq(float) s) => (bool on, seq(float) t) {{
        on = Identity(go) isLater = Greater(i, zero) {} t = SequenceInsert(s, v) }}>
      y = ConcatFromSequence<axis = 0>(all) }})",
        step);
  };
  const std::vector inputs = {integers({}, {4}), floats({1}, {1})};
  runtime::ModelRunner branching = keepingBodies(loopOver(R"(v = If(isLater) <
    then_branch = p () => (float r) { before = SequenceAt(s, last) r = Add(before, x) }, else_branch = q () => (float e) { e = Identity(x) }>)"));
  EXPECT_TRUE(isClose(runShaped(branching, inputs).at(0), floats({4}, {1, 2, 3, 4})));
  runtime::ModelRunner nested =
      keepingBodies(loopOver(R"(v = Loop(i, "", x) <body = c (int64 j, bool g, float u) => (bool h, float sum) {
    h = Identity(g) earlier = SequenceAt(s, j) sum = Add(u, earlier) }>)"));
  EXPECT_TRUE(isClose(runShaped(nested, inputs).at(0), floats({4}, {1, 2, 4, 8})));
  EXPECT_ERROR(keepingBodies(loopOver(R"(v = If(isLater) <
    then_branch = p () => (float r) { r = MatMul(x, w) }, else_branch = q () => (float e) { e = Identity(x) }>)")),
               "node 'r' (MatMul)");
}

TEST(ControlFlow, Float16KeepsWhatItCannotHoldAcrossBodies) {
  runtime::ModelRunner divisor = keepingBodies(R"(g (float[n] x, bool c) => (float[n] y) <float tiny = {1e-9}> {
    d = If(c) <then_branch = a () => (float[?] t) { size = Abs(x) t = Add(size, tiny) }, else_branch = b () => (float[?] e) { e = Neg(x) }>
    y = Div(x, d) })",
                                               "fp16");
  EXPECT_TRUE(isClose(runShaped(divisor, {floats({2}, {0, 2}), flagOf(true)}).at(0), floats({2}, {0, 1})));

  // On the second trip, the angle and the large number both come from the first.
  runtime::ModelRunner carried = keepingBodies(R"(g (float[1] x, int64[1] id, int64 n) => (float[1] sine, float[1] half)
    <float scale = {1000}, float point5 = {0.5}> {
    angle, big, sine, half = Loop(n, "", x, x, x, x) <body = b (int64 i, bool go, float a, float k, float s, float h) =>
      (bool on, float a2, float k2, float s2, float h2) {
      on = Identity(go) a2 = Mul(x, scale) k2 = Cast<to = 1>(id) s2 = Sin(a) h2 = Mul(k, point5) }> })",
                                               "fp16");
  const std::vector<Array> outputs =
      runShaped(carried, {floats({1}, {3.1234}), integers({1}, {1'000'001}), integers({}, {2})});
  EXPECT_TRUE(isClose(outputs[0], floats({1}, {std::sin(3123.4)}), 2e-3));
  EXPECT_TRUE(isClose(outputs[1], floats({1}, {500'000.5})));
}

TEST(Sequences, MayHoldScalars) {
  runtime::ModelRunner runner = keepingBodies(R"(g (float[n] x) => (float[?] y) {
    numbers = SplitToSequence<keepdims = 0>(x) fewer = SequenceErase(numbers) y = ConcatFromSequence<axis = 0, new_axis = 1>(fewer) })");
  EXPECT_TRUE(isClose(runShaped(runner, {floats({3}, {1, 2, 3})}).at(0), floats({2}, {1, 2})));
}

TEST(Sequences, PiecesOfFedLengthsAreMovedAndJoinedAgain) {
  runtime::ModelRunner runner =
      keepingBodies(R"(g (float[2,n,2] x, int64[m] lengths, int64 from, int64 to) => (float[2,?,2] y, int64 count) {
    pieces = SplitToSequence<axis = 1>(x, lengths)
    piece = SequenceAt(pieces, from)
    fewer = SequenceErase(pieces, from)
    moved = SequenceInsert(fewer, piece, to)
    y = ConcatFromSequence<axis = 1>(moved)
    count = SequenceLength(fewer) })");
  Random random;
  for (int trial = 0; trial < 80; ++trial) {
    const int64_t count = random.between(1, 5);
    const Shape lengths = random.sizes(count, 0, 3);
    std::vector<Shape> pieces;
    int64_t total = 0;
    for (const int64_t length : lengths) {
      pieces.emplace_back();
      while (std::ssize(pieces.back()) < length) pieces.back().push_back(total++);
    }
    const int64_t from = random.between(-count, count - 1);
    const int64_t to = random.between(1 - count, count - 1);
    const Shape piece = pieces[(from + count) % count];
    pieces.erase(pieces.begin() + (from + count) % count);
    pieces.insert(pieces.begin() + (to < 0 ? to + count - 1 : to), piece);
    Shape order;
    for (const Shape& each : pieces) order.insert(order.end(), each.begin(), each.end());

    const Array x = randomFloats(random, {2, total, 2});
    const std::vector<Array> outputs =
        runShaped(runner, {x, integers({count}, lengths), integers({}, {from}), integers({}, {to})});
    EXPECT_TRUE(isClose(outputs[0],
                        tabulate(x.type(), [&](const Shape& at) { return Elements(x)({at[0], order[at[1]], at[2]}); })))
        << trial;
    EXPECT_TRUE(isClose(outputs[1], integers({}, {count - 1})));
    EXPECT_ERROR(runShaped(runner, {x, integers({count}, lengths), integers({}, {count}), integers({}, {0})}),
                 "node 'piece'");
  }
}

TEST(Sequences, TwoThatGrowFromOneStayApart) {
  runtime::ModelRunner runner = keepingBodies(R"(g (float[n] x, float[1] a, float[1] b) => (float[?] y, float[?] z) {
    pieces = SplitToSequence(x)
    first = SequenceInsert(pieces, a) second = SequenceInsert(pieces, b)
    y = ConcatFromSequence<axis = 0>(first) z = ConcatFromSequence<axis = 0>(second) })");
  const std::vector<Array> outputs = runShaped(runner, {floats({2}, {1, 2}), floats({1}, {3}), floats({1}, {4})});
  EXPECT_TRUE(isClose(outputs[0], floats({3}, {1, 2, 3})));
  EXPECT_TRUE(isClose(outputs[1], floats({3}, {1, 2, 4})));
}

TEST(Sequences, ALoopKeepsOnlySomeOfItsResults) {
  runtime::ModelRunner runner = keepingBodies(R"(g (float[n] x) => (float[?] y) <float zero = {0}> {
    none = SequenceEmpty() trips = Size(x)
    kept = Loop(trips, "", none) <body = b (int64 i, bool go, seq(float) s) => (bool on, seq(float) t) {
      on = Identity(go) v = Gather(x, i) isKept = Greater(v, zero)
      t = If(isKept) <then_branch = a () => (seq(float) more) { more = SequenceInsert(s, v) },
                      else_branch = c () => (seq(float) same) { same = Identity(s) }> }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(kept) })");
  EXPECT_TRUE(isClose(runShaped(runner, {floats({5}, {-1, 2, 0, 3, 4})}).at(0), floats({3}, {2, 3, 4})));
  EXPECT_ERROR(runShaped(runner, {floats({1}, {-1})}), "node 'y' is given an empty sequence");
}

TEST(Sequences, AnOptionalMayComeFromABranch) {
  const auto graph = [](const char* rest) {
    return formatted(R"(g (float[2] x, bool c) => (float[2] y) {{
      maybe = If(c) <then_branch = a () => (optional(float[2]) t) {{ t = Optional(x) }},
                     else_branch = b () => (optional(float[2]) e) {{ e = Optional<type: type_proto = float[2]>() }}> {} }})",
                     rest);
  };
  const Array x = floats({2}, {1, 2});
  runtime::ModelRunner careful = keepingBodies(graph(R"(has = OptionalHasElement(maybe)
    y = If(has) <then_branch = p () => (float[2] v) { v = OptionalGetElement(maybe) }, else_branch = q () => (float[2] w) { w = Neg(x) }>)"));
  EXPECT_TRUE(isClose(runShaped(careful, {x, flagOf(true)}).at(0), x));
  EXPECT_TRUE(isClose(runShaped(careful, {x, flagOf(false)}).at(0), floats({2}, {-1, -2})));
  runtime::ModelRunner careless = keepingBodies(graph("y = OptionalGetElement(maybe)"));
  EXPECT_ERROR(runShaped(careless, {x, flagOf(false)}), "node 'y' is given an optional that is empty");
}

}  // namespace
}  // namespace poprt::test
