#include "poprt/compiler/onnx/importer.hpp"
#include "tests/random/generator.hpp"
#include "tests/support/models.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

/// One in three is shared among IPUs.
CompilerOptions optionsFor(uint64_t seed) {
  if (seed % 3 != 0) return {};
  Random random(seed);
  return {.numIpus = random.between(2, 4),
          .batchesPerStep = 4,
          .numIOTiles = random.pick({0, 32}),
          .groupHostSync = random.flip(),
          .enablePipelining = random.flip(),
          .virtualGraphMode = "auto"};
}

TEST(RandomGraphs, OptimisedResultsEqualUnoptimisedOnes) {
  for (int seed = 0; seed < trialsOf(200); ++seed) {
    const std::string text = randomGraph(seed);
    SCOPED_TRACE(formatted("seed {}: {}", seed, text));
    const std::string model = onnxModel(text);
    const compiler::Graph unoptimised = compiler::onnx::importModel(model, {}, {}).graph;
    Random random(seed);
    std::vector<Array> inputs;
    compiler::InputValues named;
    for (const compiler::Node& node : unoptimised.nodes) {
      if (node.isInput()) named.emplace(node.name, inputs.emplace_back(randomArray(random, node.type)));
    }
    const std::vector<Array> expected = interpret(unoptimised, named);
    for (const std::vector<Array>& outputs :
         runOnBothSimulators(Compiler::compile(model, {}, optionsFor(seed)), inputs)) {
      ASSERT_EQ(outputs.size(), expected.size());
      for (std::size_t index = 0; index < outputs.size(); ++index)
        ASSERT_TRUE(isClose(outputs[index], expected[index], 1e-3, 1e-4)) << "output " << index;
    }
  }
}

}  // namespace
}  // namespace poprt::test
