// Lowerings that compute with open sizes give what they give for the same sizes fixed.
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// The model's inputs are floats, and its one open size is n.
void expectOpenEqualsFixed(const std::string& text, const Shape& sizes) {
  const std::string model = onnxModel(text, 20);
  runtime::ModelRunner open(Compiler::compile(model, {}));
  Random random;
  for (const int64_t size : sizes) {
    runtime::ModelRunner fixed(Compiler::compile(model, {}, {.ipuVersion = "cpu", .dimensions = {{"n", size}}}));
    std::vector<Array> inputs;
    for (const runtime::InputDesc& desc : fixed.getExecuteInputs()) inputs.push_back(randomFloats(random, desc.shape));
    EXPECT_TRUE(isClose(runShaped(open, inputs).at(0), runShaped(fixed, inputs).at(0), 1e-4, 1e-5)) << size << text;
  }
}

std::string ofComputedSize(const std::string& formula) {
  return R"(g (float[n] x) => (float[?] y) <float scale = {1.5}, float seven = {7}, float tenth = {0.1}> {
    shape = Shape(x)
    n = Cast<to = 1>(shape) )" +
         formula + " size = Cast<to = 7>(computed) y = ConstantOfShape(size) }";
}

TEST(OpenOperators, ASizeMayBeComputedWithFloats) {
  for (const char* formula :
       {"computed = Mul(n, scale)", "q = Div(n, seven) c = Ceil(q) computed = Mul(c, seven)",
        "d = Sub(n, scale) computed = Div(d, scale)", "q = Div(n, seven) computed = Add(q, seven)"})
    expectOpenEqualsFixed(ofComputedSize(formula), {1, 2, 3, 7, 8, 21, 1000});
}

TEST(OpenOperators, ASizeThatFloatsRoundIsRoundedAsTheyDo) {
  for (const char* formula : {"computed = Mul(n, tenth)", "q = Div(n, seven) computed = Mul(q, seven)"})
    expectOpenEqualsFixed(ofComputedSize(formula), {1, 10, 29, 30, 61, 1000});
}

TEST(OpenOperators, ASizeThatIsOnlyDataIsComputedWithFloatsWhateverItIs) {
  runtime::ModelRunner runner(Compiler::compile(onnxModel(R"(g (float[n] x) => (int64[1] y) <float scale = {1001}> {
    shape = Shape(x) n = Cast<to = 1>(shape) scaled = Mul(n, scale) y = Cast<to = 7>(scaled) })"),
                                                {}));
  Random random;
  EXPECT_TRUE(isClose(runShaped(runner, {randomFloats(random, {16000})}).at(0), integers({1}, {16'016'000})));
}

TEST(OpenOperators, AnIfOnASizeServesBothBranchesIfTheyHaveOneShape) {
  expectOpenEqualsFixed(R"(g (float[n] x) => (float[?] y) <int64[1] three = {3}> {
    size = Shape(x)
    isShort = Less(size, three)
    y = If<then_branch = a () => (float[?] t) { t = Exp(x) }, else_branch = b () => (float[?] e) { e = Neg(x) }>(isShort)
  })",
                        {1, 2, 3, 9});
}

/// `result` is that of the `If`, in which x has n elements and the condition is n > 3.
std::string ifLong(const std::string& type, const std::string& whenLong, const std::string& whenShort,
                   const std::string& rest = "y = Identity(result)") {
  return formatted(R"(g (float[n] x) => (float[?] y)
      <int64[1] zero = {{0}}, int64[1] three = {{3}}, int64[2] pads = {{1, 2}}, int64[2] four = {{1, 4}}> {{
    size = Shape(x)
    isLong = Greater(size, three)
    result = If<then_branch = a () => ({0}[?] t) {{ {1} }}, else_branch = b () => ({0}[?] e) {{ {2} }}>(isLong)
    {3} }})",
                   type, whenLong, whenShort, rest);
}

TEST(OpenOperators, TheBranchThatASizeRulesOutNeedNotSuitIt) {
  const Shape sizes = {1, 2, 3, 4, 9};
  expectOpenEqualsFixed(ifLong("float", "t, places = TopK(x, three)", "e = Neg(x)"), sizes);
  expectOpenEqualsFixed(ifLong("float", "t = Identity(x)", "e = Pad(x, pads)"), sizes);
  expectOpenEqualsFixed(ifLong("int64", "t = Identity(three)", "e = Identity(size)", "y = Slice(x, zero, result)"),
                        sizes);
}

/// That many of PyTorch's `squeeze(x, 1)`, called s0, s1 and so on, and then `rest`.
runtime::ModelRunner runnerAfterSqueezes(int count, const std::string& output, const std::string& rest) {
  std::string nodes = "size = Shape<start = 1>(x) isOne = Equal(size, one)";
  for (int index = 0; index < count; ++index) {
    nodes += formatted(R"( s{0} = If<then_branch = a () => (float t{0}) {{ t{0} = Squeeze(x, one) }},
                                    else_branch = b () => (float e{0}) {{ e{0} = Identity(x) }}>(isOne))",
                       index);
  }
  return runtime::ModelRunner(Compiler::compile(
      onnxModel(formatted("g (float[2,n] x) => ({} y) <int64[1] one = {{1}}> {{ {} {} }}", output, nodes, rest)), {}));
}

TEST(OpenOperators, OfBranchesThatDifferInRankItTakesWhatTheRestCanFollow) {
  const Array column = floats({2, 1}, {1, 2});
  const Array square = floats({2, 2}, {1, 2, 3, 4});
  runtime::ModelRunner vector = runnerAfterSqueezes(1, "float[?]", "y = Neg(s0)");
  EXPECT_TRUE(isClose(runShaped(vector, {column}).at(0), floats({2}, {-1, -2})));
  EXPECT_ERROR(runShaped(vector, {square}), "node 's0' takes its other branch");
  runtime::ModelRunner matrix = runnerAfterSqueezes(1, "float[?,?]", "y = Neg(s0)");
  EXPECT_TRUE(isClose(runShaped(matrix, {square}).at(0), floats({2, 2}, {-1, -2, -3, -4})));
  runtime::ModelRunner stale = runnerAfterSqueezes(1, "float[?,?,?]", "y = Neg(s0)");
  EXPECT_NO_THROW(runShaped(stale, {column}));

  std::string rest;
  for (int index = 0; index < 8; ++index) rest += formatted("u{0} = Transpose<perm = [1, 0]>(s{0}) ", index);
  runtime::ModelRunner many = runnerAfterSqueezes(8, "float[?,?]", rest + "y = Sum(u0, u1, u2, u3, u4, u5, u6, u7)");
  EXPECT_TRUE(isClose(runShaped(many, {square}).at(0), floats({2, 2}, {8, 24, 16, 32})));
  EXPECT_ERROR(runShaped(many, {column}), "takes its other branch");
}

TEST(OpenOperators, ASqueezeOfAllAxesFollowsTheDeclaredRank) {
  const auto squeezing = [](const char* output) {
    return runtime::ModelRunner(
        Compiler::compile(onnxModel(formatted("g (float[n,1] x) => ({} y) {{ y = Squeeze(x) }}", output)), {}));
  };
  runtime::ModelRunner vector = squeezing("float[?]");
  EXPECT_TRUE(isClose(runShaped(vector, {floats({2, 1}, {1, 2})}).at(0), floats({2}, {1, 2})));
  EXPECT_ERROR(runShaped(vector, {floats({1, 1}, {1})}), "node 'y' would drop an open axis");
  runtime::ModelRunner scalar = squeezing("float");
  EXPECT_TRUE(isClose(runShaped(scalar, {floats({1, 1}, {1})}).at(0), floats({}, {1})));
}

TEST(OpenOperators, GridSample) {
  for (const char* attributes :
       {R"(mode = "cubic")", R"(padding_mode = "reflection", align_corners = 1)", R"(padding_mode = "reflection")"}) {
    expectOpenEqualsFixed(formatted(R"(g (float[n,2,n,3] x, float[n,2,n,2] near) => (float[?,?,?,?] y) {{
                                         grid = Add(near, near)
                                         y = GridSample<{}>(x, grid) }})",
                                    attributes),
                          {1, 2, 5});
  }
}

TEST(OpenOperators, Stft) {
  expectOpenEqualsFixed(
      "g (float[n,n,1] x, float[4] w) => (float[?,?,?,?] y) <int64 step = {3}> { y = STFT(x, step, w) }",
      {4, 6, 7, 20});
}

}  // namespace
}  // namespace poprt::test
