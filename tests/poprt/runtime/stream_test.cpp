#include <thread>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// Keeps a running sum and a history. A request whose `x` is not 0, 1 or 2 fails.
runtime::ModelRunner rememberingRunner() {
  return {Compiler::compile(
      onnxModel(R"(g (int64[1] x, int64[1] sum, int64[n] past) => (int64[1] y, int64[1] total, int64[?] present)
    <int64[3] table = {1, 10, 100}> {
    value = Gather(table, x) total = Add(sum, value) y = Neg(total) present = Concat<axis = 0>(past, x) })"),
      {})};
}

runtime::Stream openRemembering(runtime::ModelRunner& runner, const std::vector<int64_t>& past = {}) {
  return runner.openStream({{"total", "sum"}, {"present", "past"}}, {{"past", {{std::ssize(past)}, past}}});
}

int64_t sendTo(runtime::Stream& stream, int64_t x) {
  return *stream.run({{"x", {{1}, std::vector{x}}}}).at("y").data<int64_t>();
}

TEST(Stream, KeepsItsStateUntilItIsResetOrClosed) {
  runtime::ModelRunner runner = rememberingRunner();
  runtime::Stream stream = openRemembering(runner, {9});
  EXPECT_EQ(sendTo(stream, 1), -10);
  const runtime::OutputTensors earlier = stream.getState();
  EXPECT_ERROR(sendTo(stream, 3), "node 'value'");
  EXPECT_EQ(sendTo(stream, 2), -110);
  EXPECT_THAT(stream.getState().at("past").toVector<int64_t>(), ElementsAre(9, 1, 2));
  EXPECT_THAT(earlier.at("past").toVector<int64_t>(), ElementsAre(9, 1));
  stream.reset();
  EXPECT_EQ(stream.run({{"x", {{1}, std::vector<int64_t>{0}}}}).size(), 1);
  EXPECT_THAT(stream.getState().at("past").toVector<int64_t>(), ElementsAre(9, 0));
  stream.close();
  EXPECT_ERROR(sendTo(stream, 0), "the stream is closed");
}

TEST(Stream, ManyFromManyThreadsStayApart) {
  constexpr int kStreams = 64;
  constexpr int kThreads = 8;
  runtime::ModelRunner runner = rememberingRunner();
  std::vector<runtime::Stream> streams;
  while (streams.size() < kStreams) streams.push_back(openRemembering(runner));
  {
    std::vector<std::jthread> threads;
    while (threads.size() < kThreads) {
      threads.emplace_back([&] {
        for (int index = 0; index < kStreams; ++index) sendTo(streams[index], index % 3);
      });
    }
  }
  for (int index = 0; index < kStreams; ++index) {
    const runtime::OutputTensors state = streams[index].getState();
    EXPECT_EQ(*state.at("sum").data<int64_t>(), (kThreads * std::array{1, 10, 100}[index % 3]));
    EXPECT_EQ(state.at("past").toVector<int64_t>(), Shape(kThreads, index % 3));
  }
}

TEST(Stream, NamesWhatIsWrong) {
  std::optional runner = rememberingRunner();
  const std::vector<int64_t> one = {1};
  EXPECT_ERROR(runner->openStream({{"totl", "sum"}}), "'totl'");
  EXPECT_ERROR(runner->openStream({{"present", "past"}}), "state 'past' is int64[n], with open axes");
  EXPECT_ERROR(runner->openStream({{"total", "sum"}, {"y", "sum"}}), "input 'sum' is tied twice");
  EXPECT_ERROR(runner->openStream({{"total", "sum"}}, {{"x", {{1}, one}}}), "no output is tied to it");
  EXPECT_ERROR(runner->openStream({{"total", "sum"}}, {{"sum", {{2}, one}}}), "'sum'");
  runtime::Stream stream = openRemembering(*runner);
  EXPECT_ERROR(stream.run({{"x", {{1}, one}}, {"sum", {{1}, one}}}), "input 'sum' is state");
  runner.reset();
  EXPECT_ERROR(sendTo(stream, 0), "runner has been destroyed");
}

}  // namespace
}  // namespace poprt::test
