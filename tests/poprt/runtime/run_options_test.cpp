#include <thread>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

using runtime::RunOptions;

/// Counts up from 0 until it gets to `end`, so a negative one never ends. `all` has each number on the way.
class Counter : public testing::Test {
 protected:
  void load(const std::vector<std::string>& outputs, const runtime::RuntimeConfig& config = {},
            const char* collected = "") {
    const bool collects = *collected != '\0';
    runner.emplace(
        Compiler::compile(onnxModel(formatted(
                              R"(g (int64 end) => (int64 y) <int64 zero = {{0}}, int64 one = {{1}}, bool yes = {{1}}> {{
      y{} = Loop("", yes, zero) <body = b (int64 i, bool go, int64 s) => (bool on, int64 n{}) {{
        n = Add(s, one) isEnd = Equal(n, end) on = Not(isEnd) c = Identity(n) }}> }})",
                              collected, collects ? ", int64 c" : "")),
                          outputs),
        config);
  }
  void SetUp() override { load({"y"}); }

  static RunOptions within(int milliseconds) {
    return {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds)};
  }
  void expectToWork() { EXPECT_EQ(*runner->run(three).at("y").data<int64_t>(), 3); }

  const std::vector<int64_t> numbers = {-1, 3};
  const runtime::InputTensors never = {{"end", {{DataType::S64, {}}, {numbers.data(), 8}}}};
  const runtime::InputTensors three = {{"end", {{DataType::S64, {}}, {&numbers[1], 8}}}};
  std::optional<runtime::ModelRunner> runner;
};

TEST_F(Counter, ADeadlineEndsAnEndlessLoop) {
  int64_t output = 77;
  EXPECT_THROW(runner->run(never, {{"y", {&output, 8}}}, within(20)), DeadlineError);
  EXPECT_THROW(runner->runAsync(never, {}, within(20)).get(), DeadlineError);
  EXPECT_THROW(runner->run(three, {}, within(-1)), DeadlineError);
  EXPECT_EQ(output, 77);
  EXPECT_NO_THROW(runner->run(three, {}, within(600'000)));
  expectToWork();
}

TEST_F(Counter, RequestsBehindAnEndlessOneAreStoppedWhileTheyWait) {
  const RunOptions endless{.cancellation = runtime::Cancellation()};
  const RunOptions waiting{.cancellation = runtime::Cancellation()};
  auto first = runner->runAsync(never, {}, endless);
  auto cancelled = runner->runAsync(three, {}, waiting);
  auto patient = runner->runAsync(three);
  EXPECT_THROW(runner->run(three, {}, within(20)), DeadlineError);  // It finds no room in the queue.
  waiting.cancellation->cancel();
  EXPECT_THROW(cancelled.get(), CancelledError);
  EXPECT_THROW(runner->run(three, {}, within(20)), DeadlineError);  // It does.
  EXPECT_EQ(first.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  endless.cancellation->cancel();
  EXPECT_THROW(first.get(), CancelledError);
  EXPECT_EQ(*patient.get().at("y").data<int64_t>(), 3);
}

TEST_F(Counter, TheDestructorEndsAnEndlessLoopAndFinishesTheRest) {
  auto endless = runner->runAsync(never);
  auto finite = runner->runAsync(three);
  runner.reset();
  EXPECT_THROW(endless.get(), CancelledError);
  EXPECT_EQ(*finite.get().at("y").data<int64_t>(), 3);
}

TEST_F(Counter, AStreamsCallsAreStoppedLikeAnyOther) {
  runtime::Stream stream = runner->openStream({});
  auto endless = std::async(std::launch::async, [&] { stream.run(never); });
  // Once the endless call has its turn, no other gets one.
  while (errorFrom<DeadlineError>([&] { stream.run(three, {}, within(500)); }) == "(no error)")
    std::this_thread::yield();
  runner.reset();
  EXPECT_ERROR(stream.run(three), "runner has been destroyed");
  EXPECT_THROW(endless.get(), CancelledError);
}

TEST_F(Counter, ALoopThatCollectsForEverMeetsTheLimitOnMemory) {
  runtime::RuntimeConfig config;
  config.maxRequestBytes = 1 << 16;
  load({"y", "all"}, config, ", all");
  EXPECT_ERROR(runner->run(never), "maxRequestBytes");
  EXPECT_THAT(runner->run(three).at("all").toVector<int64_t>(), ElementsAre(1, 2, 3));
}

TEST_F(Counter, HigherPrioritiesGoFirstAndHaveRoomOfTheirOwn) {
  const RunOptions endless{.cancellation = runtime::Cancellation(), .priority = 9};
  auto first = runner->runAsync(never, {}, endless);
  std::vector<int> order;  // Only the runner's one thread writes it.
  const auto submit = [&](int priority, int label) {
    runner->submit(three,
                   [&order, label](const runtime::Completion& done) { order.push_back(done.failure ? -1 : label); },
                   {.priority = priority});
  };
  submit(-1, 5);
  submit(0, 3);
  submit(0, 4);
  EXPECT_THROW(submit(0, 0), runtime::QueueFullError);
  submit(2, 1);
  submit(1, 2);
  endless.cancellation->cancel();
  runner.reset();
  EXPECT_THROW(first.get(), CancelledError);
  EXPECT_THAT(order, ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(Counter, AReservedReplicaServesOnlyHigherPriorities) {
  runtime::RuntimeConfig config;
  config.numReplicas = 2;
  config.reserveReplicaForPriority = true;
  load({"y"}, config);
  const RunOptions endless{.cancellation = runtime::Cancellation()};
  auto first = runner->runAsync(never, {}, endless);
  EXPECT_THROW(runner->run(three, {}, within(50)), DeadlineError);
  auto ordinary = runner->runAsync(three);
  EXPECT_EQ(*runner->run(three, {}, {.priority = 1}).at("y").data<int64_t>(), 3);
  EXPECT_EQ(ordinary.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  endless.cancellation->cancel();
  runner.reset();
  EXPECT_THROW(first.get(), CancelledError);
  EXPECT_EQ(*ordinary.get().at("y").data<int64_t>(), 3);
}

runtime::Completion submitAndWait(auto& runner, const runtime::InputTensors& inputs, const RunOptions& options = {}) {
  const auto promise = std::make_shared<std::promise<runtime::Completion>>();
  runner.submit(inputs, [promise](runtime::Completion done) { promise->set_value(std::move(done)); }, options);
  return promise->get_future().get();
}

TEST_F(Counter, SubmitHandsOverTheOutputsOrTheFailure) {
  EXPECT_EQ(*submitAndWait(*runner, three).outputs.at("y").data<int64_t>(), 3);
  const runtime::Completion late = submitAndWait(*runner, never, within(5));
  EXPECT_THROW(std::rethrow_exception(late.failure), DeadlineError);
  EXPECT_TRUE(late.outputs.empty());
  EXPECT_ERROR(submitAndWait(*runner, {}), "'end'");
  EXPECT_ERROR(runner->submit(three, {}), "function");
}

TEST(RunOptions, AnUrgentRequestWaitsForNoCompanyAndMayBeLongerThanTheQueue) {
  runtime::RuntimeConfig config;
  config.batchingDim = 0;
  config.timeoutNS = {};
  runtime::ModelRunner runner(Compiler::compile(onnxModel("g (float[4] x) => (float[4] y) { y = Neg(x) }"), {}),
                              config);
  const std::vector<float> x(41, 5);
  EXPECT_EQ(submitAndWait(runner, {{"x", {{41}, x}}}, {.priority = 1}).outputs.at("y").toVector<float>(),
            std::vector<float>(41, -5));
}

TEST(RunOptions, AStoppedRequestLeavesTheOthersInItsBatchAlone) {
  runtime::RuntimeConfig config;
  config.batchingDim = 0;
  config.timeoutNS = {};
  runtime::ModelRunner runner(Compiler::compile(onnxModel("g (float[4] x) => (float[4] y) { y = Neg(x) }"), {}),
                              config);
  const std::vector<float> x = {5};
  const RunOptions stopped{.cancellation = runtime::Cancellation()};
  stopped.cancellation->cancel();
  auto other = runner.runAsync({{"x", {{1}, x}}});
  EXPECT_THROW(runner.run({{"x", {{1}, x}}}, {}, stopped), CancelledError);
  EXPECT_THAT(other.get().at("y").toVector<float>(), ElementsAre(-5));
}

}  // namespace
}  // namespace poprt::test
