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
  for (const char* formula : {"computed = Mul(n, scale)", "q = Div(n, seven) c = Ceil(q) computed = Mul(c, seven)",
                              "d = Sub(n, scale) computed = Div(d, scale)"})
    expectOpenEqualsFixed(ofComputedSize(formula), {1, 2, 3, 7, 8, 21, 1000});
}

TEST(OpenOperators, ASizeThatFloatsMayRoundIsRefused) {
  for (const char* formula : {"computed = Mul(n, tenth)", "q = Div(n, seven) computed = Mul(q, seven)"})
    EXPECT_ERROR(Compiler::compile(onnxModel(ofComputedSize(formula)), {}), "--dim n=1");
  runtime::ModelRunner runner(Compiler::compile(onnxModel(ofComputedSize("computed = Mul(n, scale)")), {}));
  const std::vector<float> huge(3'000'001);
  EXPECT_ERROR(runner.run({{"x", {{std::ssize(huge)}, huge}}}), "node 'size' computes a size with floats");
}

TEST(OpenOperators, AnIfOnASizeServesBothBranchesIfTheyHaveOneShape) {
  expectOpenEqualsFixed(R"(g (float[n] x) => (float[?] y) <int64[1] three = {3}> {
    size = Shape(x)
    isShort = Less(size, three)
    y = If<then_branch = a () => (float[?] t) { t = Exp(x) }, else_branch = b () => (float[?] e) { e = Neg(x) }>(isShort)
  })",
                        {1, 2, 3, 9});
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
