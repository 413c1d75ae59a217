// Small nodes that must not turn into large tables.
#include <numbers>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// The outputs in both simulators, from an archive that holds next to no data.
std::array<std::vector<Array>, 2> runWithoutTables(const std::string& graph, const std::vector<Array>& inputs,
                                                   std::size_t mostBytes = 8192) {
  const auto executable = Compiler::compile(onnxModel(graph), {});
  std::size_t bytes = 0;
  for (const popef::TensorReader& tensor : executable->getPopefModel()->tensors) bytes += tensor.size();
  EXPECT_LE(bytes, mostBytes);
  return runOnBothSimulators(executable, inputs);
}

// The second length is shared among tiles, with roots of unity that are as many as the points.
TEST(CostlyNodes, ADftFindsATone) {
  for (const int64_t length : {4096, 12'000}) {
    const Array tone = tabulate({DataType::F32, {1, length, 1}}, [&](const Shape& at) {
      return std::sin(2 * std::numbers::pi * 1234 * at[1] / length);
    });
    const Array spectrum = tabulate({DataType::F32, {1, length, 2}}, [&](const Shape& at) {
      return at[2] == 0 ? 0 : at[1] == 1234 ? -length / 2 : at[1] == length - 1234 ? length / 2 : 0;
    });
    for (const auto& outputs :
         runWithoutTables(formatted("g (float[1,{},1] x) => (float y) {{ y = DFT(x) }}", length), {tone}, 9 * length))
      EXPECT_TRUE(isClose(outputs[0], spectrum, 1e-5, 2e-3)) << length;
  }
}

TEST(CostlyNodes, MaxPoolFindsIndices) {
  // Each element is its own index, and so is the largest of a window.
  const Array ramp = tabulate({DataType::F32, {2, 3, 40, 50}},
                              [](const Shape& at) { return ((at[0] * 3 + at[1]) * 40 + at[2]) * 50 + at[3]; });
  for (const auto& outputs : runWithoutTables(R"(g (float[2,3,40,50] x) => (float y, int64 i) {
         y, i = MaxPool<kernel_shape = [3,2], strides = [2,1], dilations = [1,2], pads = [1,1,1,1]>(x) })",
                                              {ramp}))
    EXPECT_EQ(outputs[1].values<int64_t>(), outputs[0].values<int64_t>());
}

TEST(CostlyNodes, RoiAlignAveragesAPlane) {
  // Over a plane, a bin's mean is the value at its centre.
  const Array plane = tabulate({DataType::F32, {2, 3, 300, 200}},
                               [](const Shape& at) { return 1000 * at[0] + at[1] + at[2] + 2 * at[3]; });
  const Array boxes = floats({3, 4}, {10.5, 20.5, 110.5, 260.5, 5.5, 6.5, 7.5, 8.5, -1e7, -1e7, 1e7, -100});
  const std::string graph = "g (float[2,3,300,200] x, float[3,4] b, int64[3] i) => (float y) { y = RoiAlign(x, b, i) }";
  for (const auto& outputs : runWithoutTables(graph, {plane, boxes, integers({3}, {1, 0, 0})}))
    EXPECT_TRUE(isClose(outputs[0], floats({3, 3, 1, 1}, {1260, 1261, 1262, 19, 20, 21, 0, 0, 0}), 1e-4));
  EXPECT_ERROR(compileAndRun(onnxModel(graph), {plane, boxes, integers({3}, {2, 0, 0})}), "in image 2");
}

// The larger window's sums are past what float32 can count.
TEST(CostlyNodes, DepthwiseConvIntegerIsExact) {
  for (const int64_t side : {3, 31}) {
    const TensorType image{DataType::U8, {1, 2, side, side}};
    const Array full = Array::of(image, std::vector(image.count(), 255));
    const Array weights =
        tabulate({DataType::S8, {2, 1, side, side}}, [](const Shape& at) { return at[0] == 0 ? -128 : 126; });
    const std::string graph =
        formatted(R"(g (uint8[1,2,{0},{0}] x, int8[2,1,{0},{0}] w) => (int32 y) <uint8 a = {{0}}, int8 b = {{127}}> {{
      y = ConvInteger<group = 2>(x, w, a, b) }})",
                  side);
    for (const auto& outputs : runWithoutTables(graph, {full, weights}))
      EXPECT_THAT(outputs[0].values<int64_t>(), ElementsAre(side * side * 255 * -255, side * side * -255));
  }
}

}  // namespace
}  // namespace poprt::test
