#include <cmath>

#include "tests/support/tensors.hpp"

namespace poprt::test {
namespace {

using TreeNode = Forest::Node<float>;
using TreeVote = Forest::Vote<float>;

struct RandomForest {
  RandomForest(Random& random, int64_t trees, int64_t features, int64_t targets) : forest{.targets = targets} {
    for (int64_t tree = 0; tree < trees; ++tree) {
      roots.push_back(nodes.size());
      std::vector<int64_t> depths = {0};
      for (std::size_t next = 0; next < depths.size(); ++next) {
        const auto position = static_cast<uint32_t>(nodes.size());
        forest.depth = std::max(forest.depth, depths[next]);
        if (depths[next] < 6 && random.between(0, 3) > 0) {
          const auto [low, high] = ranges.emplace_back(random.real(-2, 0), random.real(0, 2));
          nodes.push_back({Forest::rankOf(low), Forest::rankOf(high) - Forest::rankOf(low) + 1,
                           static_cast<uint32_t>(random.between(0, features - 1)),
                           static_cast<uint32_t>(roots.back() + depths.size())});
          depths.resize(depths.size() + 2, int64_t{depths[next]} + 1);
          continue;
        }
        const auto count = static_cast<uint32_t>(random.between(0, 2));
        ranges.emplace_back();
        nodes.push_back({static_cast<uint32_t>(votes.size()), 0, count, position});
        for (uint32_t vote = 0; vote < count; ++vote)
          votes.push_back(
              {static_cast<uint32_t>(random.between(0, targets - 1)), static_cast<float>(random.real(-1, 1))});
      }
    }
  }

  Array run(const Array& features) const {
    const auto table = [](const auto& rows) {
      return fromRawBytes({DataType::U32, {std::ssize(rows), static_cast<int64_t>(sizeof(rows[0]) / 4)}}, rows.data());
    };
    return runKernel(forest, {features, table(nodes), table(roots), table(votes)});
  }

  double walk(const Elements& features, int64_t row, int64_t target) const {
    double result = forest.takesGreatest ? NAN : 0;
    for (const uint32_t root : roots) {
      const TreeNode* node = &nodes[root];
      while (node->count != 0) {
        const double feature = features({row, node->feature});
        const auto [low, high] = ranges[node - nodes.data()];
        node = &nodes[node->next + (feature >= low && feature <= high ? 1 : 0)];
      }
      for (const TreeVote& vote : std::span(votes).subspan(node->first, node->feature)) {
        if (vote.target == target)
          result = forest.takesGreatest ? std::fmax(result, vote.weight) : result + vote.weight;
      }
    }
    return result;
  }

  Forest forest;
  std::vector<TreeNode> nodes;
  std::vector<std::pair<float, float>> ranges;  // Of each node.
  std::vector<uint32_t> roots;
  std::vector<TreeVote> votes = {{}};
};

TEST(ForestKernel, AgreesWithAPlainWalk) {
  Random random;
  for (const auto& [rows, trees] : {std::pair(1, 1), {1, 1100}, {3, 7}, {30, 70}, {33, 9}, {700, 5}}) {
    const int64_t width = random.between(1, 9);
    RandomForest model(random, trees, width, random.between(1, 4));
    const Array features = tabulate({DataType::F32, {rows, width}},
                                    [&](const Shape&) { return random.between(0, 9) == 0 ? NAN : random.real(-2, 2); });
    const Elements elements(features);
    for (const bool takesGreatest : {false, true}) {
      model.forest.takesGreatest = takesGreatest;
      const auto walk = [&](const Shape& at) { return model.walk(elements, at[0], at[1]); };
      EXPECT_TRUE(isClose(model.run(features), tabulate({DataType::F64, {rows, model.forest.targets}}, walk)));
    }
  }
}

TEST(ForestKernel, StaysWithinDamagedTables) {
  Random random;
  RandomForest model(random, 20, 3, 2);
  const Array features = randomFloats(random, {5, 3});
  for (TreeVote& vote : model.votes) vote.target = 2;
  EXPECT_ERROR(model.run(features), "unknown target");
  for (TreeNode& node : model.nodes) node.next = node.feature = UINT32_MAX;
  model.roots[0] = UINT32_MAX;
  EXPECT_ERROR(model.run(features), "outside their table");
}

}  // namespace
}  // namespace poprt::test
