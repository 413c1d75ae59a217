// The bounds are about five standard errors, and each request has a seed.
#include <numeric>
#include <set>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

constexpr int kDraws = 40'001;

/// The nodes give floats `y`, and may use `x`, which is kDraws times 0.3.
std::shared_ptr<Executable> drawing(const std::string& nodes) {
  return Compiler::compile(
      onnxModel(formatted(R"(g () => (float[?] y) <int64[1] count = {{{}}}, float ratio = {{0.25}}, bool yes = {{1}}> {{
    x = ConstantOfShape<value = float[1] {{0.3}}>(count) {} }})",
                          kDraws, nodes),
                22),
      {});
}

std::vector<float> drawsOf(runtime::ModelRunner& runner, std::optional<uint64_t> seed = std::nullopt) {
  return runner.run({}, {}, {.seed = seed}).at("y").toVector<float>();
}

std::vector<float> drawsOf(const std::string& nodes) {
  runtime::ModelRunner runner(drawing(nodes));
  return drawsOf(runner, 1);
}

void expectShareBelow(const std::vector<float>& draws, float bound, double share) {
  const auto below = std::ranges::count_if(draws, [&](float draw) { return draw < bound; });
  EXPECT_NEAR(static_cast<double>(below) / static_cast<double>(draws.size()), share,
              5 * std::sqrt(share * (1 - share) / kDraws))
      << bound;
}

TEST(RandomOperators, FollowTheirDistributions) {
  const std::vector<float> normal = drawsOf("y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)");
  for (const float z : {-3.0F, -1.0F, 0.0F, 0.5F, 2.0F})
    expectShareBelow(normal, 3 + 2 * z, std::erfc(-z / std::sqrt(2)) / 2);
  const std::vector<float> uniform = drawsOf("y = RandomUniform<low = -1.0, high = 3.0, shape = [40001]>()");
  for (const float share : {0.0F, 0.1F, 0.5F, 0.75F, 1.0F}) expectShareBelow(uniform, 4 * share - 1, share);
  expectShareBelow(drawsOf("y = Bernoulli(x)"), 1, 0.7);

  const std::vector<float> dropped = drawsOf("y = Dropout(x, ratio, yes)");
  expectShareBelow(dropped, 0.1, 0.25);
  EXPECT_FLOAT_EQ(std::ranges::max(dropped), 0.4);

  const std::vector<float> classes = drawsOf(R"(p = Constant<value = float[1,6] {0, 1, 0, 5, 2, 0}>() logits = Log(p)
    drawn = Multinomial<sample_size = 40001>(logits) y = Cast<to = 1>(drawn))");
  EXPECT_THAT(std::set(classes.begin(), classes.end()), ElementsAre(1, 3, 4));
  expectShareBelow(classes, 2, 0.125);
  expectShareBelow(classes, 4, 0.75);
}

TEST(RandomOperators, NodesAndTripsDrawApart) {
  expectShareBelow(drawsOf("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Mul(a, b)"), 0, 0.5);
  expectShareBelow(drawsOf(R"(y = Loop(count, "") <body = b (int64 i, bool go) => (bool on, float v) {
    on = Identity(go) v = RandomUniformLike<seed = 1.0>(ratio) }>)"),
                   0.5, 0.5);
}

TEST(RandomOperators, EachRequestDrawsAfreshUnlessItHasASeed) {
  const std::shared_ptr<Executable> executable = drawing("y = RandomNormalLike(x)");
  runtime::ModelRunner first(executable);
  runtime::RuntimeConfig oneThread;
  oneThread.numThreads = 1;
  runtime::ModelRunner second(executable, oneThread);
  EXPECT_NE(drawsOf(first), drawsOf(second));
  EXPECT_NE(drawsOf(first), drawsOf(first));
  EXPECT_NE(drawsOf(first, 5), drawsOf(first, 6));
  EXPECT_EQ(drawsOf(first, 5), drawsOf(second, 5));
}

TEST(RandomOperators, ANodesSeedGivesEachRunnerTheSameSeriesOfDraws) {
  const std::shared_ptr<Executable> executable = drawing("y = RandomUniformLike<seed = 7.0>(x)");
  runtime::ModelRunner first(executable);
  runtime::ModelRunner second(executable);
  const std::vector<float> opening = drawsOf(first);
  EXPECT_EQ(opening, drawsOf(second));
  const std::vector<float> next = drawsOf(first);
  EXPECT_NE(next, opening);
  EXPECT_EQ(next, drawsOf(second));
}

}  // namespace
}  // namespace poprt::test
