#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

constexpr auto kNever = 0ns;

TEST(Batching, ARequestIsAnyNumberOfWholeBatches) {
  ModelRunner runner(rowModel());
  Rows rows(40);
  rows.run(runner);
  EXPECT_TRUE(rows.isRight());
  EXPECT_EQ(runner.getStatistics().batches, 10);
  EXPECT_ERROR(Rows(6).run(runner), "input 'x' has 48 bytes, but int64[4] takes 32 for each batch");
  EXPECT_ERROR(Rows(0).run(runner), "input 'x' has 0 bytes");
  rows.divisor.resize(4);
  EXPECT_ERROR(rows.run(runner), "input 'x' has 320 bytes, but 1 batch(es) of int64[4] take 32");
}

TEST(Batching, RemaindersShareABatchAndAFullOneNeverWaits) {
  ModelRunner runner(rowModel(), {.timeoutNS = kNever, .batchingDim = 0});
  Rows one(1, 100);
  Rows four(4, 200);
  Rows six(6, 300);
  Rows five(5, 400);
  EXPECT_TRUE(one.send(runner).isStillWaiting());
  EXPECT_TRUE(four.send(runner).succeeds());
  EXPECT_TRUE(six.send(runner).isStillWaiting());
  EXPECT_EQ(runner.getStatistics().queueDepth, 1);
  EXPECT_TRUE(five.send(runner).succeeds() && six.succeeds() && one.succeeds());
  const RunnerStatistics statistics = runner.getStatistics();
  EXPECT_EQ(statistics.requests, 4);
  EXPECT_EQ(statistics.batches, 4);
  EXPECT_EQ(statistics.batchFill, 1);
  EXPECT_EQ(statistics.queueDepth, 0);
}

TEST(Batching, EachTimeoutSendsAPartFilledBatch) {
  const auto waitWith = [](RuntimeConfig config) {
    config.batchingDim = 0;
    ModelRunner runner(rowModel(), config);
    Rows rows(3);
    rows.run(runner);
    EXPECT_TRUE(rows.isRight());
    EXPECT_EQ(runner.getStatistics().batchFill, 0.75);
    return runner.getStatistics().latencyP50;
  };
  EXPECT_GT(waitWith({.timeoutNS = 20ms}), 19ms);
  EXPECT_GT(waitWith({.timeoutNS = 1ns, .batchSizeTimeoutNS = 20ms, .isBatchSizeTimeoutEnabled = true}), 19ms);
  EXPECT_GT(waitWith({.timeoutNS = 1ns, .dataParallelTimeoutNS = 20ms, .isBatchSizeTimeoutEnabled = true}), 19ms);
  waitWith({.threadSafe = false, .timeoutNS = kNever});

  Rows rows(1);
  ModelRunner runner(rowModel(), {.batchingDim = 0, .isBatchSizeTimeoutEnabled = true});
  EXPECT_TRUE(rows.send(runner).isStillWaiting());
}

TEST(Batching, EachArrivalRenewsTheDataParallelTimeout) {
  ModelRunner runner(rowModel(), {.batchingDim = 0,
                                  .flushOnWaitingOutputs = true,
                                  .dataParallelTimeoutNS = 200ms,
                                  .isBatchSizeTimeoutEnabled = true});
  Rows first(1);
  Rows second(1);
  first.send(runner).isStillWaiting();
  ASSERT_TRUE(second.send(runner).succeeds());
  const RequestTracepoint last = runner.getRequestTracepoints().at(1);
  EXPECT_GE(last.started - last.submitted, 200ms);
}

TEST(Batching, AnyAxisAndSizeMatchesPlainLoops) {
  Random random;
  for (uint32_t axis = 0; axis < 3; ++axis) {
    Shape shape = {2, 3, 5};
    const auto model =
        Compiler::compile(onnxModel("g (float[2,3,5] x) => (double[2,3,5] y) { n = Neg(x) y = Cast<to = 11>(n) }"), {});
    std::vector<std::pair<std::vector<float>, std::vector<double>>> requests(40);
    {
      ModelRunner runner(model, {.timeoutNS = kNever, .batchingDim = axis});
      for (auto& [x, y] : requests) {
        shape[axis] = random.between(1, 12);
        x = randomFloats(random, shape).values<float>();
        y.resize(x.size());
        runner.executeAsync({{"x", viewOf(x)}}, {{"y", viewOf(y)}});
      }
    }
    for (const auto& [x, y] : requests)
      EXPECT_TRUE(std::ranges::equal(x, y, [](float in, double out) { return out == -in; }));
  }
}

TEST(Batching, RefusesTensorsThatDisagreeOnTheAxis) {
  const auto model =
      Compiler::compile(onnxModel("g (float[4,2] x, float[2] b) => (float[4,2] y) { y = Add(x, b) }"), {});
  EXPECT_ERROR(ModelRunner(model, {.batchingDim = 0}), "'x' float32[4,2] and 'b' float32[2] differ");
}

TEST(Batching, EmptyRowsAreZerosOrFlushByName) {
  const auto model =
      Compiler::compile(onnxModel("g (float[4] x) => (float[4] y) { sum = ReduceSum(x) y = Add(x, sum) }"), {});
  const auto resultWith = [&](std::vector<float> filler) {
    RuntimeConfig config{.timeoutNS = 1ns, .batchingDim = 0};
    if (!filler.empty()) config.flushByName.first = {{"x", viewOf(filler)}};
    ModelRunner runner(model, config);
    std::vector<float> values = {9, 9, 9};
    runner.execute({{"x", viewOf(values)}}, {{"y", viewOf(values)}});
    values = {1};
    runner.execute({{"x", viewOf(values)}}, {{"y", viewOf(values)}});
    return values[0];
  };
  EXPECT_EQ(resultWith({}), 2);
  EXPECT_EQ(resultWith({10}), 32);
  EXPECT_EQ(resultWith({10, 20, 30, 40}), 92);
}

TEST(Batching, OutputsMayOverwriteInputsThatLaterBatchesNeed) {
  ModelRunner runner(rowModel());
  Rows rows(16);
  std::vector<int64_t> shared = rows.x;
  shared.resize(20);
  runner.execute({{"x", {shared.data(), 128}}, {"divisor", viewOf(rows.divisor)}}, {{"y", {shared.data() + 4, 128}}});
  rows.y.assign(shared.begin() + 4, shared.end());
  EXPECT_TRUE(rows.isRight());
}

TEST(Batching, ABadRequestFailsAlone) {
  ModelRunner runner(rowModel(), {.timeoutNS = kNever, .batchingDim = 0});
  Rows before(1, 10);
  Rows bad(1);
  Rows after(2, 20);
  bad.divisor[0] = 0;
  for (Rows* rows : {&before, &bad, &after}) rows->send(runner);
  EXPECT_TRUE(before.succeeds() && after.succeeds());
  EXPECT_ERROR(bad.future.get(), "integer division by zero");
  EXPECT_THAT(bad.y, ElementsAre(-1));
  EXPECT_EQ(runner.getStatistics().failedRequests, 1);
}

TEST(Batching, ABadRequestIsFoundInFewRuns) {
  const auto model = Compiler::compile(onnxModel(R"(g (int64[32] x, int64[32] divisor) => (int64[32] y) {
    one = Div(divisor, divisor)
    y = Add(one, x) })"),
                                       {});
  ModelRunner runner(model, {.timeoutNS = kNever, .batchingDim = 0});
  std::vector<Rows> requests;
  while (requests.size() < 32) requests.emplace_back(1, std::ssize(requests));
  requests[11].divisor[0] = 0;
  for (Rows& rows : requests) rows.send(runner);
  EXPECT_ERROR(requests[11].future.get(), "integer division by zero");
  requests.erase(requests.begin() + 11);
  EXPECT_TRUE(std::ranges::all_of(requests, &Rows::succeeds));
  EXPECT_EQ(runner.getStatistics().batches, 5);  // Of 16, 8, 4, 2 and 1 good requests.
}

TEST(Batching, ARequestThatFailsInALaterBatchWritesNothing) {
  ModelRunner runner(rowModel());
  Rows rows(12);
  rows.divisor[5] = 0;
  EXPECT_ERROR(rows.run(runner), "integer division by zero");
  EXPECT_THAT(rows.y, testing::Each(-1));
}

TEST(Batching, AFullRingBlocksProducers) {
  for (const int64_t size : {1, 3}) {
    const Watched watched;
    std::vector<Rows> requests(size + 2, Rows(4));
    ModelRunner runner(rowModel(), {.ringBufferSizeMultiplier = size, .replicaIdToDevice = {{0, watched.device}}});
    watched->hold();
    for (Rows& rows : std::span(requests).first(size + 1)) rows.send(runner);  // One runs, and the others wait.
    auto blocked = std::async(std::launch::async, [&] { requests.back().send(runner); });
    EXPECT_EQ(blocked.wait_for(30ms), std::future_status::timeout);
    while (std::cmp_less_equal(runner.getStatistics().queueDepth, size)) std::this_thread::yield();
    EXPECT_EQ(runner.getStatistics().queueDepth, size + 1);  // With the batch of the caller who is blocked.
    watched->hold(false);
    blocked.get();
    EXPECT_TRUE(std::ranges::all_of(requests, &Rows::succeeds));
    EXPECT_EQ(runner.getStatistics().maxQueueDepth, size + 1);
  }
}

TEST(Batching, ReplicasRunAtOnce) {
  const std::array<Watched, 2> watched;
  ModelRunner runner(rowModel(), {.replicaIdToDevice = {{0, watched[0].device}, {1, watched[1].device}}});
  for (const Watched& each : watched) each->hold();
  Rows rows(8);
  rows.send(runner);
  for (const Watched& each : watched) each->awaitBatch(1);
  watched[0]->hold(false);
  EXPECT_TRUE(rows.isStillWaiting());
  watched[1]->hold(false);
  EXPECT_TRUE(rows.succeeds());
}

TEST(Statistics, CountCyclesLatenciesAndTheLatestTracepoints) {
  const auto tracepointsWith = [](const RuntimeConfig& config) {
    ModelRunner runner(rowModel(), config);
    for (int batches = 1; batches <= 5; ++batches) Rows(int64_t{4} * batches).run(runner);
    EXPECT_EQ(runner.getStatistics().simulatedCycles, runner.getDevices().at(0)->device()->cycleCount());
    EXPECT_GT(runner.getStatistics().simulatedCycles, 0);
    return std::pair(runner.getRequestTracepoints(), runner.getStatistics());
  };
  EXPECT_THAT(tracepointsWith({}).first, testing::IsEmpty());
  const auto latest = tracepointsWith({.flushOnWaitingOutputs = true, .requestTracepointsBufferSize = 2}).first;
  EXPECT_THAT(latest,
              ElementsAre(testing::Field(&RequestTracepoint::size, 4), testing::Field(&RequestTracepoint::size, 5)));

  const auto [all, statistics] = tracepointsWith({.flushOnWaitingOutputs = true, .requestTracepointsBufferSize = 0});
  std::vector<double> latencies;
  for (const RequestTracepoint& point : all) {
    EXPECT_TRUE(point.submitted <= point.started && point.started < point.finished);
    latencies.push_back((point.finished - point.submitted).count());
  }
  ASSERT_EQ(latencies.size(), 5);
  std::ranges::sort(latencies);
  EXPECT_NEAR(statistics.latencyP50.count() / latencies[2], 1, 0.02);
  EXPECT_NEAR(statistics.latencyP99.count() / latencies[4], 1, 0.02);
}

}  // namespace
}  // namespace poprt::test
