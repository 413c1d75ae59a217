// Requests of different shapes that meet in the queue of an open model.
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

/// Each token is looked up and projected, and then has the mean of its own request taken off.
std::shared_ptr<Executable> centringModel() {
  return Compiler::compile(onnxModel(R"(
    g (int64[n] ids) => (float[n,2] y)
      <float[3,2] table = {0, 1, 1, 0, 2, 2}, float[2,2] w = {1, 10, 100, 1000}, int64[1] tokens = {0}> {
      found = Gather(table, ids)
      projected = MatMul(found, w)
      mean = ReduceMean(projected, tokens)
      y = Sub(projected, mean)
    })"),
                           {});
}

struct Text {
  std::vector<int64_t> ids;
  std::future<OutputTensors> answer;

  void send(ModelRunner& runner) {
    answer = runner.runAsync({{"ids", {{DataType::S64, {std::ssize(ids)}}, viewOf(ids)}}});
  }

  testing::AssertionResult isRight() {
    const auto projected = [](int64_t id, int64_t column) {
      return std::array{100.0, 1.0, 202.0}[id] * (1 + 9 * column);
    };
    std::array<double, 2> means{};
    for (const int64_t id : ids) {
      for (const int column : {0, 1}) means[column] += projected(id, column) / static_cast<double>(ids.size());
    }
    const HostTensor y = answer.get().at("y");
    return isClose(fromRawBytes(TensorType::from(y.info), y.memory.data.get()),
                   tabulate({DataType::F32, {std::ssize(ids), 2}},
                            [&](const Shape& at) { return projected(ids[at[0]], at[1]) - means[at[1]]; }),
                   1e-3, 1e-1);
  }
};

/// Sends the first text, and the others while the device is busy with that. Returns the batches that they all took.
uint64_t batchesFor(std::vector<Text>& texts) {
  const Watched watched;
  ModelRunner runner(centringModel(), {.ringBufferSizeMultiplier = 8, .replicaIdToDevice = {{0, watched.device}}});
  watched->hold();
  for (Text& text : texts) {
    text.send(runner);
    watched->awaitBatch(1);
  }
  watched->hold(false);
  for (const Text& text : texts) text.answer.wait();
  return runner.getStatistics().batches;
}

std::vector<Text> textsOfLengths(const Shape& lengths) {
  Random random;
  std::vector<Text> texts;
  for (const int64_t length : lengths) texts.push_back({random.sizes(length, 0, 2)});
  return texts;
}

TEST(OpenBatcher, RequestsOfAnyLengthShareABatchAndStayApart) {
  Shape lengths = {4, 1, 0, 7000, 7000, 7000};
  for (int64_t more = 0; more < 200; ++more) lengths.push_back(more % 23);
  std::vector<Text> texts = textsOfLengths(lengths);
  EXPECT_EQ(batchesFor(texts), 2);
  for (Text& text : texts) EXPECT_TRUE(text.isRight());
}

TEST(OpenBatcher, ABatchIsBoundedByItsTokens) {
  std::vector<Text> texts = textsOfLengths({1, 200'000, 200'000, 200'000, 600'000, 5});
  EXPECT_EQ(batchesFor(texts), 5);
  for (Text& text : texts) EXPECT_TRUE(text.isRight());
}

TEST(OpenBatcher, ABadRequestFailsAlone) {
  std::vector<Text> texts = textsOfLengths({1, 2, 3, 4, 5, 6});
  texts[3].ids[1] = 3;
  batchesFor(texts);
  EXPECT_ERROR(texts[3].answer.get(), "node 'found'");
  texts.erase(texts.begin() + 3);
  for (Text& text : texts) EXPECT_TRUE(text.isRight());
}

TEST(OpenBatcher, RequestsThatMayTakeDifferentBranchesRunAlone) {
  const std::string model = onnxModel(R"(
    g (int64[n] ids) => (int64[?] y) <int64[1] two = {2}, int64[2] pads = {1, 0}> {
      size = Shape(ids)
      isLong = Greater(size, two)
      y = If<then_branch = a () => (int64[?] t) { t = Identity(ids) },
             else_branch = b () => (int64[?] e) { e = Pad(ids, pads) }>(isLong)
    })");
  ModelRunner runner(Compiler::compile(model, {}));
  std::vector<Text> texts = textsOfLengths({1, 2, 5, 1, 3, 2, 4});
  for (Text& text : texts) text.send(runner);
  for (auto& [ids, answer] : texts) {
    const std::vector<int64_t> y = answer.get().at("y").toVector<int64_t>();
    if (ids.size() <= 2) ids.insert(ids.begin(), 0);
    EXPECT_EQ(y, ids);
  }
  EXPECT_EQ(runner.getStatistics().batches, texts.size());
}

TEST(OpenBatcher, ALoneRequestNeverWaitsForCompany) {
  RuntimeConfig config;
  config.timeoutNS = 0ns;  // A part-filled batch of a fixed model would wait for ever.
  ModelRunner runner(centringModel(), config);
  Text text{{0, 2}};
  text.send(runner);
  EXPECT_TRUE(text.isRight());
}

}  // namespace
}  // namespace poprt::test
