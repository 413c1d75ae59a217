// Fetches 16 integers from one of 1,024 tiles, chosen at run time: by JIT Dynamic Lookup, and by a static exchange.
#include <algorithm>
#include <iostream>
#include <numeric>

#include "poprt/ipu/engine.hpp"
#include "poprt/ipu/jdl.hpp"

namespace {

using namespace poprt::ipu;  // NOLINT(google-build-using-namespace)

constexpr int kDataTiles = 1024;
constexpr int kElementsPerTile = 1024;
constexpr int kReceiver = 1025;
constexpr int kLookupSize = 16;
constexpr int kLookups = 999;

Tensor addOnReceiver(Graph& graph, const Shape& shape, const std::string& name) {
  Tensor tensor = graph.addVariable(INT, shape, name);
  graph.setTileMapping(tensor, kReceiver);
  return tensor;
}

Tensor addRowOnEachTile(Graph& graph, int length, const std::string& name) {
  Tensor tensor = graph.addVariable(INT, {kDataTiles, length}, name);
  for (int tile = 0; tile < kDataTiles; ++tile) graph.setTileMapping(tensor[tile], tile);
  return tensor;
}

/// Who sends is fixed ahead of time, so every tile must send its candidate, and the receiver picks one.
program::Program staticLookup(Graph& graph, const Tensor& data, const Tensor& tile, const Tensor& element,
                              const Tensor& result) {
  const Tensor offsets = addRowOnEachTile(graph, 1, "offsets");
  const Tensor candidates = addRowOnEachTile(graph, kLookupSize, "candidates");
  const Tensor received = addOnReceiver(graph, {kDataTiles, kLookupSize}, "received");
  const auto takeSlice = [](int stride) {
    return [stride](const Vertex& vertex) {
      const int start = stride * vertex.input<int>(1)[0];
      for (int index = 0; index < kLookupSize; ++index)
        vertex.output<int>()[index] = vertex.input<int>(0)[start + index];
    };
  };
  const ComputeSet slice = graph.addComputeSet("slice");
  for (int each = 0; each < kDataTiles; ++each)
    graph.addVertex(slice, each, {data[each], offsets[each]}, {candidates[each]}, takeSlice(1), kLookupSize / 2);
  const ComputeSet pick = graph.addComputeSet("pick");
  graph.addVertex(pick, kReceiver, {received, tile}, {result}, takeSlice(kLookupSize), kLookupSize / 2);
  return program::Sequence({program::Copy(element.repeated(kDataTiles), offsets), program::Execute(slice),
                            program::Copy(candidates, received), program::Execute(pick)});
}

bool lookUp() {
  Graph graph(Target::fromName("ipu2"));
  const Tensor data = addRowOnEachTile(graph, kElementsPerTile, "data");
  std::vector<int> values(data.numElements());
  std::iota(values.begin(), values.end(), 0);
  graph.setInitialValue(data, values);

  const Tensor tileSelector = addOnReceiver(graph, {}, "tileSelector");
  const Tensor elementSelector = addOnReceiver(graph, {}, "elementSelector");
  const Tensor result = addOnReceiver(graph, {kLookupSize}, "result");
  const Tensor correct = addOnReceiver(graph, {}, "correct");
  for (const Tensor& counter : {tileSelector, elementSelector, correct}) graph.setInitialValue(counter, 0);
  const JDL::Programs lookup = JDL::createPrograms(graph, data, tileSelector, elementSelector, result);

  const ComputeSet choose = graph.addComputeSet("choose");
  graph.addVertex(choose, kReceiver, {}, {tileSelector, elementSelector}, [](const Vertex& vertex) {
    vertex.output<int>(0)[0] = (vertex.output<int>(0)[0] + 389) % kDataTiles;
    vertex.output<int>(1)[0] = (vertex.output<int>(1)[0] + 577) % (kElementsPerTile - kLookupSize + 1);
  });
  const ComputeSet check = graph.addComputeSet("check");
  graph.addVertex(check, kReceiver, {result, tileSelector, elementSelector}, {correct}, [](const Vertex& vertex) {
    int expected = vertex.input<int>(1)[0] * kElementsPerTile + vertex.input<int>(2)[0];
    const Span<const int> got = vertex.input<int>(0);
    if (std::all_of(got.begin(), got.end(), [&](int value) { return value == expected++; })) ++vertex.output<int>()[0];
  });

  const program::Sequence loop({program::Repeat(kLookups, program::Sequence({program::Execute(choose), lookup.exchange,
                                                                             program::Execute(check)})),
                                program::PrintTensor("the last result", result)});
  Engine engine(
      graph, {lookup.setup, loop, lookup.exchange, staticLookup(graph, data, tileSelector, elementSelector, result)});
  engine.setPrintTensorStream(std::cout);
  const Cycles setup = engine.run(0);
  engine.run(1);
  const int checked = engine.readTensor<int>(correct)[0];
  std::cout << checked << " of " << kLookups << " lookups are correct\n";

  const Cycles dynamic = engine.run(2);
  const std::vector<int> expected = engine.readTensor<int>(result);
  engine.writeTensor(result, std::vector<int>(kLookupSize));
  const Cycles fixed = engine.run(3);
  std::cout << "Simulated cycles for one lookup\n"
            << "  JIT Dynamic Lookup  " << dynamic.total() << ", after a setup of " << setup.total() << '\n'
            << "  static exchange     " << fixed.total() << '\n';
  return checked == kLookups && engine.readTensor<int>(result) == expected;
}

}  // namespace

int main() try { return lookUp() ? 0 : 1; } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
