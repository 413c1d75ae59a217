#include "poprt/compiler/plan/arena.hpp"
#include "poprt/compiler/plan/cpu_schedule.hpp"
#include "poprt/compiler/plan/pack_weights.hpp"
#include "tests/support/graphs.hpp"

namespace poprt::test {
namespace {

using compiler::ArenaPlanner;
using compiler::ConstantPool;

Program scheduled(const Graph& graph) {
  ConstantPool constants;
  return scheduleForCpu(graph, constants);
}

Graph packed(Graph graph) {
  ConstantPool constants;
  return packWeights(std::move(graph), constants);
}

TEST(ArenaPlanner, NeverOverlapsAndGetsAllMemoryBack) {
  Random random;
  ArenaPlanner arena(64);
  std::vector<std::pair<int64_t, int64_t>> live;
  for (int step = 0; step < 3000 || !live.empty(); ++step) {
    if (step < 3000 && (live.empty() || random.flip())) {
      const int64_t bytes = random.between(1, 1000);
      const int64_t offset = arena.allocate(bytes);
      ASSERT_EQ(offset % 64, 0);
      ASSERT_LE(offset + bytes, arena.peak());
      for (const auto& [start, size] : live) ASSERT_TRUE(offset + bytes <= start || start + size <= offset);
      live.emplace_back(offset, bytes);
    } else {
      const auto chosen = live.begin() + random.between(0, std::ssize(live) - 1);
      arena.release(chosen->first, chosen->second);
      live.erase(chosen);
    }
  }
  EXPECT_EQ(arena.allocate(arena.peak()), 0);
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
  scheduleForCpu(packed(parseGraph(text)), constants);
  for (const auto& [name, constant] : constants.blobs()) {
    stored.push_back(toString(constant.type().shape));
  }
  EXPECT_THAT(stored, ElementsAre("[2,20,16]", "[2,2,30,16]"));
}

}  // namespace
}  // namespace poprt::test
