// The lowerings that compute with sizes, on open axes. Each must agree with itself on fixed ones, for every small size.
#include "tests/support/models.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

/// `nodes` make y from x, which is [1,2,h,w]. Empty axes may be refused by one side alone.
void expectAsWhenFixed(const std::string& nodes) {
  SCOPED_TRACE(nodes);
  const std::string model = onnxModel(R"(g (float[1,2,h,w] x) => (float[?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] back = {-1},
     int64[1] skip = {-2}, int64[1] far = {2147483647}, int64[1] before = {-9223372036854775807}, int64 step = {2},
     int64 start = {1}, int64[8] pads = {0, 0, 2, -1, 0, 0, 1, 3}, float[4] twice = {1, 1, 2, 2},
     float[4] scales = {1, 1, 0.5, 1.75}, float[2,2,2,3] filter = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2, 1, 2, 3, 4, 5, 6, 7, 8}> {
    shape = Shape(x) height = Gather(shape, two) width = Gather(shape, three) kept = Slice(shape, zero, two)
    swapped = Concat<axis = 0>(kept, width, height) )" +
                                          nodes + "}",
                                      19);
  runtime::ModelRunner open(Compiler::compile(model, {}));
  Random random;
  int compared = 0;
  for (int trial = 0; trial < trialsOf(49); ++trial) {
    const int64_t height = (trial + 3) % 7;
    const int64_t width = (trial / 7 + 4) % 7;
    SCOPED_TRACE(formatted("{} by {}", height, width));
    const std::vector inputs = {randomFloats(random, {1, 2, height, width})};
    std::vector<Array> expected;
    std::vector<Array> outputs;
    const std::string refusal = errorFrom<Error>([&] {
      runtime::ModelRunner fixed(
          Compiler::compile(model, {}, {.ipuVersion = "cpu", .dimensions = {{"h", height}, {"w", width}}}));
      expected = runShaped(fixed, inputs);
    });
    const std::string failure = errorFrom<Error>([&] { outputs = runShaped(open, inputs); });
    if (outputs.size() != expected.size() && height * width == 0) continue;
    ASSERT_EQ(outputs.size(), expected.size()) << refusal << '\n' << failure;
    if (outputs.empty()) continue;
    ASSERT_TRUE(isClose(outputs[0], expected[0], 1e-4, 1e-4));
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

TEST(OpenOperators, SlicesAndOtherViews) {
  for (const char* nodes : {
           "y = Slice(x, one, far, three, two)",
           "y = Slice(x, back, before, three, skip)",
           "y = Slice(x, skip, zero, two, back)",
           "y = Slice(x, one, height, three)",
           "n = Sub(height, three) y = Slice(x, n, back, three)",
           "y, rest = Split<axis = 3, num_outputs = 2>(x)",
           "y = Reshape(x, swapped)",
           "half = Div(width, two) some = Max(half, one) s = Concat<axis = 0>(back, some) y = Reshape(x, s)",
           "n = Sub(height, three) half = Div(n, two) y = Slice(x, half, far, three)",
           "y = Expand(x, swapped)",
           "y = Tile(x, swapped)",
           "y = SpaceToDepth<blocksize = 2>(x)",
           "y = Squeeze(x, two)",
           "end = Squeeze(width) y = Range(start, end, step)",
           "y = Trilu(x)",
           "y = Einsum<equation = \"bchw,bcwk->bhk\">(x, x)",
       }) {
    expectAsWhenFixed(nodes);
  }
}

TEST(OpenOperators, Padding) {
  for (const char* mode : {"constant", "edge", "reflect", "wrap"})
    expectAsWhenFixed(formatted("y = Pad<mode = \"{}\">(x, pads)", mode));
}

TEST(OpenOperators, Windows) {
  for (const char* nodes : {
           "y = Conv<strides = [2, 1], dilations = [2, 1]>(x, filter)",
           "y = Conv<strides = [2, 3], auto_pad = \"SAME_LOWER\">(x, filter)",
           "y = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 2]>(x, filter)",
           "y = ConvTranspose<strides = [3, 2], auto_pad = \"SAME_UPPER\">(x, filter)",
           "y = MaxPool<kernel_shape = [3, 2], strides = [2, 2]>(x)",
           "y = MaxPool<kernel_shape = [2, 3], strides = [3, 2], pads = [0, 1, 1, 1], ceil_mode = 1>(x)",
       }) {
    expectAsWhenFixed(nodes);
  }
  expectAsWhenFixed(
      "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1, count_include_pad "
      "= 1>(x)");
}

TEST(OpenOperators, Resizing) {
  for (const char* transformation :
       {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"}) {
    for (const char* mode :
         {"mode = \"nearest\"", "nearest_mode = \"floor\"", "mode = \"linear\"", "mode = \"cubic\""}) {
      for (const char* inputs : {"twice", "scales", ", swapped"}) {
        expectAsWhenFixed(formatted("y = Resize<{}, coordinate_transformation_mode = \"{}\">(x, , {})", mode,
                                    transformation, inputs));
      }
    }
  }
}

TEST(OpenOperators, ResizingLeavesAnAxisOfUnchangedSizeAlone) {
  runtime::ModelRunner runner(Compiler::compile(onnxModel(R"(g (float[n] x, float[m] like) => (float[?] y) {
    size = Shape(like) y = Resize<mode = "linear">(x, , , size) })"),
                                                {}));
  const Array x = floats({3}, {1, INFINITY, 3});
  EXPECT_EQ(runShaped(runner, {x, x}).at(0).values<float>(), x.values<float>());
}

TEST(OpenOperators, ACheckOutlivesTheNodeThatMadeIt) {
  const auto failureOf = [](const std::string& graph, const std::vector<Array>& inputs) {
    runtime::ModelRunner runner(Compiler::compile(onnxModel(graph), {}));
    return errorFrom<Error>([&] { runShaped(runner, inputs); });
  };
  EXPECT_THAT(failureOf(R"(g (float[2,2] x, float[2,m] mask) => (float[2,2] y) {
    scores = MatMul(x, x) masked = Add(scores, mask) weights = Softmax(masked) y = MatMul(weights, x) })",
                        {floats({2, 2}, {1, 2, 3, 4}), floats({2, 3}, {1, 2, 3, 4, 5, 6})}),
              HasSubstr("cannot broadcast"));
  EXPECT_THAT(failureOf("g (uint8[1,k] x) => (int32[1,1] y) <int8[4,1] w = {1, 2, 3, 4}> { y = MatMulInteger(x, w) }",
                        {Array::of({DataType::U8, {1, 3}}, {1, 2, 3})}),
              HasSubstr("inner sizes differ"));
  EXPECT_THAT(failureOf(R"(g (float[n] x) => (int32[1] y) <int32 big = {1000000000}> {
    shape = Shape(x) size = Cast<to = 6>(shape) product = Mul(size, big) y = Div(product, big) })",
                        {floats({3}, {1, 2, 3})}),
              HasSubstr("overflows int32"));
}

}  // namespace
}  // namespace poprt::test
