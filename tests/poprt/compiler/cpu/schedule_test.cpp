#include "poprt/compiler/cpu/schedule.hpp"
#include "poprt/compiler/cpu/pack_weights.hpp"
#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

using compiler::ConstantPool;

Program scheduled(const Graph& graph) {
  ConstantPool constants;
  return compiler::cpu::schedule(graph, constants);
}

Graph packed(Graph graph) {
  compiler::cpu::PackedWeights record;
  return compiler::cpu::packWeights(std::move(graph), record);
}

TEST(CpuSchedule, AChainNeedsTwoBuffersAndAReshapeNoStep) {
  const Program program = scheduled(parseGraph(R"(
    %x = input : float32[16,16]
    %a = exp(%x)
    %flat = reshape(%a) shape=[256]
    %b = exp(%flat)
    %c = exp(%b)
    output %c)"));
  EXPECT_EQ(program.arenaBytes, 2 * 1024);
  EXPECT_EQ(program.steps.size(), 3);
}

TEST(CpuSchedule, KeepsEachValueUntilItsLastReader) {
  Random random;
  for (int trial = 0; trial < 100; ++trial) {
    std::string text = "%0 = input : float32[16]\n";
    for (int node = 1; node < 30; ++node) {
      const Shape from = random.sizes(2, std::max(0, node - 6), node - 1);
      text += random.flip() ? formatted("%{} = add(%{}, %{})\n", node, from[0], from[1])
                            : formatted("%{} = reshape(%{}) shape=[16]\n", node, from[0]);
      if (node == 29 || random.between(0, 9) == 0) text += formatted("output %{}\n", node);
    }
    const Graph graph = removeDeadCode(parseGraph(text));
    const Program program = scheduled(graph);

    // Follows which node last wrote at each offset.
    std::map<int64_t, TensorIndex> writers = {{program.tensors[0].offset, 0}};
    const auto expectIntact = [&](TensorIndex tensor) {
      const int64_t offset = program.tensors[tensor].offset;
      while (graph.nodes[tensor].as<Reshape>() != nullptr) tensor = indexOf(graph.nodes[tensor].operands[0]);
      EXPECT_EQ(writers.at(offset), tensor) << text;
    };
    for (const Step& step : program.steps) {
      std::ranges::for_each(step.operands, expectIntact);
      writers[program.tensors[step.result].offset] = step.result;
    }
    std::ranges::for_each(program.outputs, expectIntact);
  }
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
