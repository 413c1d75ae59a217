#include "poprt/ipu/engine.hpp"

#include "tests/support/basics.hpp"

namespace poprt::ipu {
namespace {

using program::Copy;
using program::Execute;
using program::Sequence;
using testing::ElementsAre;

class TileApi : public testing::Test {
 protected:
  Tensor onTile(unsigned tile, const Shape& shape, const std::string& name = "") {
    Tensor tensor = graph.addVariable(INT, shape, name);
    graph.setTileMapping(tensor, tile);
    return tensor;
  }

  Graph graph{Target::fromName("ipu2", 2)};
};

TEST_F(TileApi, ViewsPickElementsWhereverTheyAreMapped) {
  const Tensor matrix = onTile(0, {2, 3});
  graph.setTileMapping(matrix.slice(1, 2, 1), 7);
  graph.setInitialValue<int>(matrix, {0, 1, 2, 3, 4, 5});
  Engine engine(graph, Sequence());
  EXPECT_THAT(engine.readTensor<int>(matrix[1]), ElementsAre(3, 4, 5));
  EXPECT_THAT(engine.readTensor<int>(matrix.slice(1, 3, 1).flatten().slice(1, 3)), ElementsAre(2, 4));
  EXPECT_THAT(engine.readTensor<int>(matrix[0].slice(1, 3).repeated(2)), ElementsAre(1, 2, 1, 2));
  engine.writeTensor<int>(matrix.reshape({3, 2})[1], {8, 9});
  EXPECT_THAT(engine.readTensor<int>(matrix), ElementsAre(0, 1, 8, 9, 4, 5));
  EXPECT_EQ(matrix[1][2].rank(), 0);
  EXPECT_ERROR(matrix[2], "out of range");
  EXPECT_ERROR(matrix.slice(0, 1, 2), "no dimension 2");
  EXPECT_ERROR(matrix.reshape({4}), "cannot reshape");
}

TEST_F(TileApi, RunsProgramsAndCountsTheirCycles) {
  const Tensor near = onTile(0, {2});
  const Tensor far = onTile(5, {2});
  graph.setInitialValue(near, 1);
  const ComputeSet twice = graph.addComputeSet();
  graph.addVertex(
      twice, 5, {far}, {far[1]}, [](const Vertex& vertex) { vertex.output<int>()[0] += vertex.input<int>()[1]; }, 25);
  Sequence body{Copy(near, far), Execute(twice)};
  const Sequence shorter = body;
  body.add(Copy(far, near));

  Engine engine(graph,
                {Sequence{program::Repeat(3, body), program::PrintTensor("near", near.reshape({2, 1}))}, shorter});
  std::ostringstream printed;
  engine.setPrintTensorStream(printed);
  const Cycles cycles = engine.run(0);
  EXPECT_EQ(printed.str(), "near: [[1] [8]]\n");
  EXPECT_EQ(cycles.sync, 9 * 150);
  EXPECT_EQ(cycles.compute, 3 * (175 + 25));
  EXPECT_EQ(engine.run(1).sync, 2 * 150);
  EXPECT_EQ(engine.getCycles().sync, 11 * 150);
}

TEST_F(TileApi, ACopyBetweenIpusGoesAtTheLinksRate) {
  const Tensor source = graph.addVariable(INT, {1000, 1000});
  const Tensor destination = graph.addVariable(INT, {1000, 1000});
  for (int tile = 0; tile < 1000; ++tile) {
    graph.setTileMapping(source[tile], tile);
    graph.setTileMapping(destination[tile], 1472 + tile);
  }
  graph.setInitialValue(source, 7);
  Engine engine(graph, Copy(source, destination));
  EXPECT_NEAR(engine.run().exchange, 4e6 / 160e9 * 1.33e9, 1000);
  EXPECT_THAT(engine.readTensor<int>(destination[999][999]), ElementsAre(7));
}

TEST_F(TileApi, RefusesWhatATileCouldNotDo) {
  const Tensor a = onTile(0, {4}, "a");
  const Tensor b = onTile(1, {4}, "b");
  const auto run = [&](unsigned tile, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    const ComputeSet set = graph.addComputeSet("set");
    graph.addVertex(set, tile, inputs, outputs, [](const Vertex& vertex) { vertex.output<int>()[4] = 0; });
    Engine(graph, Execute(set)).run();
  };
  EXPECT_ERROR(run(0, {b}, {a}), "sees no other, but 'b' has elements on tile 1");
  EXPECT_ERROR(run(0, {}, {a, a[3]}), "overlap in element 3 of 'a'");
  EXPECT_ERROR(run(0, {a}, {a}), "'a' has no value yet");
  EXPECT_ERROR(run(0, {}, {a}), "element 4 of 4");
  EXPECT_ERROR(Copy(a.slice(0, 2), a.slice(1, 3)), "overlap");
  EXPECT_ERROR(Copy(a, b[0]), "cannot copy");
  EXPECT_ERROR(Copy(a, b[0].repeated(4)), "cannot be written");
  EXPECT_ERROR(graph.setTileMapping(a, 2 * 1472), "no tile 2944");
  EXPECT_ERROR(graph.setInitialValue(a, 1.0F), "holds int32, not float32");
  EXPECT_ERROR(graph.setInitialValue<int>(a, {1, 2}), "got 2 value(s)");
  EXPECT_ERROR(Graph(Target::fromName("ipu2")).setTileMapping(a, 0), "another graph");
  EXPECT_ERROR(Engine(graph, Sequence()).readTensor<int>(a), "'a' has no value yet");
  EXPECT_ERROR(Engine(graph, Sequence()).run(1), "no program 1");
  EXPECT_ERROR(for (program::Program nest;;) nest = program::Repeat(1, nest), "nested past the limit");

  const Tensor large = graph.addVariable(INT, {160'000}, "large");
  EXPECT_ERROR(Engine(graph, Sequence()), "element 0 of 'large' has no tile");
  graph.setTileMapping(large, 9);
  EXPECT_ERROR(Engine(graph, Sequence()), "Out of memory on tile 9");
}

}  // namespace
}  // namespace poprt::ipu
