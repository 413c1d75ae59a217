#include "poprt/compiler/cpu/pack_weights.hpp"
#include "poprt/compiler/cpu/schedule.hpp"
#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

using compiler::ConstantPool;

Graph packed(Graph graph) {
  compiler::cpu::PackedWeights record;
  return compiler::cpu::packWeights(std::move(graph), record);
}

TEST(PackWeights, KeepsValuesAndStoresSharedWeightsOnce) {
  const std::string text = R"(
    %x = input : float32[1,5,20]
    %w = constant : float32[20,20]
    %filter = constant : float32[3,10,34]
    %a = matmul(%x, %w)
    %b = matmul(%a, %w)
    %y = convolution(%b, %filter) size=[3] strides=[1] dilations=[1] pad_before=[1] pad_after=[0] groups=2
    output %y)";
  EXPECT_EQ(outlineAfter(packed, text), "matmul matmul convolution");
  std::vector<std::string> stored;
  ConstantPool constants;
  compiler::cpu::schedule(packed(parseGraph(text)), constants);
  for (const auto& [name, constant] : constants.blobs()) {
    stored.push_back(toString(constant.type().shape));
  }
  EXPECT_THAT(stored, ElementsAre("[2,20,16]", "[2,2,30,16]"));
}

}  // namespace
}  // namespace poprt::test
