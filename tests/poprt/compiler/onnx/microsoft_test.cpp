// Operators of ONNX Runtime's that are a standard one in another form. Each must equal that one, which ONNX's tests
// check.
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

void expectSame(const std::string& inputs, const std::string& constants, const std::string& theirs,
                const std::string& standard, const std::vector<TensorType>& types) {
  Random random;
  std::vector<Array> arrays;
  arrays.reserve(types.size());
  for (const TensorType& type : types) arrays.push_back(randomArray(random, type));
  const auto run = [&](const std::string& nodes) {
    return compileAndRun(onnxModel(formatted("g ({}) => (float y) <{}> {{ {} }}", inputs, constants, nodes)),
                         arrays)[0];
  };
  EXPECT_TRUE(isClose(run(theirs), run(standard))) << theirs;
}

TEST(MicrosoftOperators, ChannelsLastFormsEqualTheStandardOnes) {
  const auto channelsFirst = [](const std::string& call) {
    return "t = Transpose<perm = [0,3,1,2]>(x) r = " + call + " y = Transpose<perm = [0,2,3,1]>(r)";
  };
  const std::string constants = "uint8[3,2,1,1] w = {1,2,3,4,5,6}, float s = {0.5}, uint8 z = {2}";
  const TensorType image{DataType::U8, {1, 3, 4, 2}};
  expectSame("uint8[1,3,4,2] x", constants, "y = com.microsoft.QLinearConv<channels_last = 1>(x, s, z, w, s, z, s, z)",
             channelsFirst("QLinearConv(t, s, z, w, s, z, s, z)"), {image});
  expectSame("uint8[1,3,4,2] x", constants, "y = com.microsoft.NhwcMaxPool<kernel_shape = [2,2]>(x)",
             channelsFirst("MaxPool<kernel_shape = [2,2]>(t)"), {image});
}

// The scales are 2/255 and 1/255, so each sum is x - 0.5.
TEST(MicrosoftOperators, QLinearAddRoundsTiesToEven) {
  const std::string model = onnxModel(R"(g (uint8[4] x) => (uint8[4] y)
    <float s = {0.00784314}, float half = {0.00392157}, uint8 z = {128}, uint8 none = {0}, uint8 one = {255}> {
    y = com.microsoft.QLinearAdd(x, s, z, one, half, none, s, none) })");
  EXPECT_THAT(compileAndRun(model, {Array::of({DataType::U8, {4}}, {114, 128, 129, 194})})[0].values<int>(),
              ElementsAre(114, 128, 128, 194));
}

TEST(MicrosoftOperators, OlderFormsEqualTheStandardOnes) {
  const auto expectSameOnImage = [](const std::string& theirs, const std::string& standard) {
    expectSame("float[1,1,3,3] x",
               R"(int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int32 last = {-1}, int64[1] end = {4},
               int64[4] pads = {1,0,0,1}, float[1,1,2,2] w = {1,2,3,4}, float[1,4] box = {0,0,1,1}, int32[1] item = {0},
               int32[2] crop = {5,2}, int64[4] size = {1,1,5,2}, int64[2] rows = {3,3}, int64[3] column = {3,1,3})",
               theirs, standard, {{DataType::F32, {1, 1, 3, 3}}});
  };
  expectSameOnImage("y = com.microsoft.ExpandDims(x, last)", "y = Unsqueeze(x, end)");
  expectSameOnImage("y = DynamicSlice(x, one, two, three)", "y = Slice(x, one, two, three)");
  expectSameOnImage("y = com.microsoft.ConvTransposeWithDynamicPads(x, w, pads)",
                    "y = ConvTranspose<pads = [1,0,0,1]>(x, w)");
  expectSameOnImage("y = com.microsoft.CropAndResize(x, box, item, crop)",
                    R"(y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , , size))");
  expectSameOnImage(
      "m = Reshape(x, rows) y = com.microsoft.CDist(m, m)",
      "m = Reshape(x, rows) c = Reshape(x, column) d = Sub(c, m) y = ReduceSumSquare<keepdims = 0>(d, two)");
}

}  // namespace
}  // namespace poprt::test
