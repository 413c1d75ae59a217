#include "poprt/ipu/jdl.hpp"

#include <map>

#include "poprt/ipu/engine.hpp"
#include "tests/support/basics.hpp"

namespace poprt::ipu {
namespace {

/// An engine for one lookup in data whose elements lie on these tiles.
template <typename T>
struct Lookup {
  Lookup(const std::vector<T>& values, const std::vector<int>& tiles, int receiver, int64_t size)
      : graph(Target::fromName("ipu2", 2)),
        tile(graph.addVariable(INT, {})),
        element(graph.addVariable(INT, {})),
        result(graph.addVariable(equivalentDeviceType<T>(), {size})) {
    const Tensor data = graph.addVariable(equivalentDeviceType<T>(), {values.size()});
    for (std::size_t index = 0; index < tiles.size(); ++index) graph.setTileMapping(data[index], tiles[index]);
    graph.setInitialValue(data, values);
    for (const Tensor& tensor : {tile, element, result}) graph.setTileMapping(tensor, receiver);
    const JDL::Programs programs = JDL::createPrograms(graph, data, tile, element, result);
    engine = std::make_unique<Engine>(graph, std::vector{programs.setup, programs.exchange});
  }

  Cycles run(int sender, int position) {
    engine->writeTensor<int>(tile, {sender});
    engine->writeTensor<int>(element, {position});
    return engine->run(1);
  }
  std::vector<T> got() const { return engine->readTensor<T>(result); }

  Graph graph;
  Tensor tile;
  Tensor element;
  Tensor result;
  std::unique_ptr<Engine> engine;
};

template <typename T>
void checkRandomLookups(test::Random& random) {
  std::vector<T> values(random.between(1, 300));
  std::vector<int> tiles;
  for (auto&& value : values) value = static_cast<T>(random.between(0, 1) * random.between(0, 100'000));
  const std::vector<int64_t> pool = random.sizes(random.between(1, 8), 0, 2 * 1472 - 1);
  const auto fromPool = [&] { return static_cast<int>(pool[random.between(0, std::ssize(pool) - 1)]); };
  while (tiles.size() < values.size())
    tiles.resize(std::min<std::size_t>(values.size(), tiles.size() + random.between(1, 40)), fromPool());
  const int64_t size = random.between(1, std::min<int64_t>(std::ssize(values), 60));
  Lookup<T> lookup(values, tiles, random.flip() ? fromPool() : 1025, size);
  lookup.engine->run(0);

  std::map<int, int> held;
  for (int64_t start = 0; start < std::ssize(values); ++start) {
    const int position = held[tiles[start]]++;
    if (start + size > std::ssize(values)) {
      EXPECT_ERROR(lookup.run(tiles[start], position), "runs past the end");
    } else {
      lookup.run(tiles[start], position);
      ASSERT_EQ(lookup.got(), std::vector<T>(values.begin() + start, values.begin() + start + size));
    }
  }
  for (const auto& [tile, count] : held) {
    for (const int position : {-1, count, INT32_MAX}) EXPECT_ERROR(lookup.run(tile, position), "element selector");
  }
}

TEST(DynamicLookup, GivesEverySliceOfRandomMappingsSizesAndTypes) {
  for (int seed = 0; seed < 48 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    constexpr std::array kChecks = {checkRandomLookups<bool>, checkRandomLookups<int8_t>, checkRandomLookups<uint16_t>,
                                    checkRandomLookups<int>,  checkRandomLookups<float>,  checkRandomLookups<int64_t>};
    kChecks.at(seed % kChecks.size())(random);
  }
}

TEST(DynamicLookup, CostsTwoSyncsAndACycleAWordWhateverTheTable) {
  for (const int tiles : {1, 30, 1000}) {
    for (const int size : {1, 16}) {
      std::vector<int> mapping(std::size_t{16} * tiles);
      for (int index = 0; int& tile : mapping) tile = index++ / 16;
      Lookup<int> lookup(mapping, mapping, 1025, size);
      EXPECT_EQ(lookup.engine->run(0).total(), 1500);
      EXPECT_EQ(lookup.run(tiles - 1, 0).total(), 300 + size);
    }
  }
  Lookup<int> split({1, 2}, {0, 1472}, 3, 1);
  split.engine->run(0);
  EXPECT_EQ(split.run(0, 0).total(), 301);
  EXPECT_GT(split.run(1472, 0).total(), 301 + 600);
}

TEST(DynamicLookup, AMistakeIsAnErrorAndNeverGarbage) {
  Lookup<int> lookup({1, 2, 3}, {0, 0, 1}, 5, 2);
  EXPECT_ERROR(lookup.run(0, 0), "before its setup");
  lookup.engine->run(0);
  lookup.run(0, 1);
  for (const int tile : {-1, 2, 1 << 30}) EXPECT_ERROR(lookup.run(tile, 0), "holds none of the data");
  EXPECT_THAT(lookup.got(), testing::ElementsAre(2, 3));

  Graph& graph = lookup.graph;
  EXPECT_ERROR(JDL::createPrograms(graph, lookup.result, lookup.result, lookup.element, lookup.tile), "one INT");
  EXPECT_ERROR(JDL::createPrograms(graph, lookup.tile, lookup.tile, lookup.element, lookup.result),
               "cannot be a slice");
  graph.setTileMapping(lookup.element, 6);
  EXPECT_ERROR(
      Engine(graph, JDL::createPrograms(graph, lookup.result, lookup.tile, lookup.element, lookup.tile).exchange),
      "has elements on tile 6");
}

}  // namespace
}  // namespace poprt::ipu
