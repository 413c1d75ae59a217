#include "poprt/runtime/runner_factory.hpp"
#include "tests/poprt/runtime/fixtures.hpp"
#include "tests/support/packs.hpp"

namespace poprt::test {
namespace {

/// Looks each id up, and sums each request.
std::shared_ptr<Executable> packedLookupModel() {
  static const auto kModel = Compiler::compile(onnxModel(R"(
    g (int64[batch,tokens] ids, int64[batch,tokens] attention_mask) => (float found, float sum)
      <float[10] table = {0, 10, 20, 30, 40, 50, 60, 70, 80, 90}> { found = Gather(table, ids) sum = ReduceSum<keepdims = 0>(found) })"),
                                               {}, {.dimensions = {{"batch", 2}, {"tokens", 8}}, .pack = true});
  return kModel;
}

Sequence lookup(const PackRunner& runner, const Shape& ids, const Shape& mask, int64_t length = 8) {
  return {runner, length, {integers({std::ssize(ids)}, ids), integers({std::ssize(mask)}, mask)}};
}

TEST(PackRunner, TheArchiveFillsInTheConfig) {
  const PackRunner runner(packedLookupModel(), PackRunnerConfig());
  const PackRunnerConfig config = runner.getConfig();
  EXPECT_EQ(std::tie(config.compileBatchSize, config.maxValidNum, config.dynamicInputName, config.maskName),
            std::tuple(2, 5, "ids", "attention_mask"));
  EXPECT_EQ(runner.getExecuteInputs().size(), 2);
  EXPECT_THAT(runner.getExecuteOutputs()[0].shape, ElementsAre(2, 8));
  EXPECT_THAT(runner.getRequestOutputs(3)[0].shape, ElementsAre(1, 3));
  EXPECT_NE(dynamic_cast<PackRunner*>(makeRunner(packedLookupModel()).get()), nullptr);
  EXPECT_ERROR(makeRunner(packedLookupModel(), {.batchingDim = 0}), "batchingDim does not apply");
}

TEST(PackRunner, OnTheCpuOnlyItsTokensBoundAPack) {
  const std::string model =
      onnxModel("g (float[batch,tokens] x) => (float[?] y) { y = ReduceSum<axes = [1], keepdims = 0>(x) }", 11);
  const auto packOf = [&](int64_t rows, int64_t tokens) {
    return Compiler::compile(model, {}, {.ipuVersion = "cpu", .inputShapes = {{"x", {rows, tokens}}}, .pack = true});
  };
  PackRunner runner(packOf(2, 8), patient());
  std::vector<Sequence> requests;
  while (requests.size() < 16)
    requests.emplace_back(runner, 1, std::vector{floats({1, 1}, {static_cast<double>(requests.size())})});
  for (Sequence& request : requests) request.send(runner);
  for (const Sequence& request : requests)
    EXPECT_EQ(request.results().at(0).values<float>(), request.arrays[0].values<float>());
  EXPECT_EQ(runner.getStatistics().batches, 1);

  // Here a padded row for each token would take 16 GiB.
  const int64_t requestsOfLong = packOf(1, 65536)->getPopefModel()->metadata.pack()->maxRequests;
  EXPECT_THAT(requestsOfLong, AllOf(testing::Gt(1000), testing::Le(4096)));
}

TEST(PackRunner, NamesTheSettingThatIsWrong) {
  const auto complaint = [](auto PackRunnerConfig::* field, auto value) {
    PackRunnerConfig config;
    config.*field = value;
    return errorFrom<Error>([&] { PackRunner(packedLookupModel(), config); });
  };
  using Config = PackRunnerConfig;
  EXPECT_THAT(complaint(&Config::runnerType, RunnerType::ModelRunner), HasSubstr("runnerType"));
  EXPECT_THAT(complaint(&Config::timeoutInMicroSeconds, -1), HasSubstr("timeoutInMicroSeconds"));
  EXPECT_THAT(complaint(&Config::compileBatchSize, 3), HasSubstr("the archive has 2 rows"));
  EXPECT_THAT(complaint(&Config::dynamicInputName, "other"), HasSubstr("dynamicInputName 'other'"));
  EXPECT_THAT(complaint(&Config::maskName, "ids"), HasSubstr("the archive's is 'attention_mask'"));
  EXPECT_THAT(complaint(&Config::delimiterNum, 1), HasSubstr("needs single-row mode"));
  EXPECT_ERROR(PackRunner(rowModel(), Config()), "compile it with --pack");
}

TEST(PackRunner, CanBeAssignedOnlyAnotherPackRunner) {
  PackRunner runner(packedLookupModel());
  runner = PackRunner(packedLookupModel(), PackRunnerConfig(7));
  EXPECT_ERROR(runner = ModelRunner(rowModel()), "only a PackRunner can be assigned to a PackRunner");
  EXPECT_ERROR(static_cast<BaseRunner&>(runner) = ModelRunner(rowModel()), "only a PackRunner");
  EXPECT_EQ(runner.getConfig().timeoutInMicroSeconds, 7);
}

TEST(PackRunner, ABadRequestFailsAlone) {
  PackRunner runner(packedLookupModel(), patient());
  std::vector requests = {lookup(runner, {1, 2}, {1, 1}, 2), lookup(runner, {1, 10}, {1, 1}, 2),
                          lookup(runner, {3}, {1}, 1)};
  requests[0].send(runner);
  EXPECT_ERROR(lookup(runner, {}, {}).send(runner), "the request is empty");
  EXPECT_ERROR(lookup(runner, {1}, {0}).send(runner), "the request is empty");
  EXPECT_ERROR(lookup(runner, Shape(9, 1), Shape(9, 1)).send(runner), "it has 9 tokens, and the model takes 8");
  EXPECT_ERROR(lookup(runner, {1, 2, 3}, {1, 1}).send(runner), "the inputs differ in length");
  EXPECT_ERROR(lookup(runner, {1, 2, 3}, {1, 0, 1}).send(runner), "has a hole");
  EXPECT_ERROR(lookup(runner, {1, 2}, {0, 1}).send(runner), "padding on the left");
  EXPECT_ERROR(lookup(runner, {1, 2}, {1, 2}).send(runner), "token 1 is neither");
  EXPECT_ERROR(lookup(runner, {1, 2}, {1, 1}, 1).send(runner), "output 'found' has 4 bytes");
  requests[1].send(runner);
  requests[2].send(runner);
  runner = PackRunner(packedLookupModel());
  EXPECT_TRUE(isClose(requests[0].results()[1], floats({}, {30})));
  EXPECT_ERROR(requests[1].results(), "index 10 is out of range");
  EXPECT_TRUE(isClose(requests[2].results()[1], floats({}, {30})));
}

TEST(PackRunner, RemovesPaddingAndLeavesTheTailOfABufferAlone) {
  std::vector<int64_t> ids = {4, 5, 99, 99, 99, 99, 99, 99, 99, 99};
  std::vector<int64_t> mask = {1, 1, 0, 0, 0, 0, 0, 0, 0, 0};
  const auto run = [&](const PackRunnerConfig& config) {
    std::vector<float> found(3, -1);
    std::vector<float> sum(2, -1);
    PackRunner(packedLookupModel(), config)
        .execute({{"ids", viewOf(ids)}, {"attention_mask", viewOf(mask)}},
                 {{"found", viewOf(found)}, {"sum", viewOf(sum)}});
    EXPECT_THAT(found, ElementsAre(40, 50, -1));
    EXPECT_THAT(sum, ElementsAre(90, -1));
  };
  PackRunnerConfig grouped;
  PackRunnerConfig ungrouped;
  grouped.enablePaddingRemovePattern("attention_mask", {"ids"});
  ungrouped.enablePaddingRemovePattern("attention_mask", {});
  for (const PackRunnerConfig& config : {PackRunnerConfig(), grouped, ungrouped}) run(config);
  ids.resize(2);
  run(ungrouped);
  EXPECT_ERROR(run(grouped), "differ in length");
}

TEST(PackRunner, APackClosesWhenFullOrAtItsTimeout) {
  const auto packsFor = [](const Shape& lengths, const PackRunnerConfig& config) {
    PackRunner runner(packedLookupModel(), config);
    Random random;
    std::vector<Sequence> requests;
    for (const int64_t length : lengths) requests.emplace_back(Sequence::random(runner, random, length)).send(runner);
    for (const Sequence& request : requests) request.results();
    return runner.getStatistics();
  };
  EXPECT_EQ(packsFor({5, 6, 5}, patient()).batches, 1);
  EXPECT_EQ(packsFor({1, 1, 1, 1, 1}, patient()).batchFill, 5.0 / 16);
  EXPECT_EQ(packsFor({1, 1, 1, 1}, PackRunnerConfig(INT32_MAX, 2)).batches, 2);
  EXPECT_GT(packsFor({1}, PackRunnerConfig(20'000)).latencyP50, 19ms);
}

TEST(PackRunner, PrefetchingLetsASecondPackWait) {
  for (const bool prefetches : {false, true}) {
    const Watched watched;
    PackRunnerConfig config(0, 1);
    config.enablePrefetchDatastreams = prefetches;
    config.replicaIdToDevice = {{0, watched.device}};
    config.autoReset = true;
    PackRunner runner(packedLookupModel(), config);
    std::vector<Sequence> requests;
    while (requests.size() < 4) requests.push_back(lookup(runner, {1}, {1}, 1));
    watched->hold();
    watched.device->injectFault(ApplicationRuntimeError("injected"), 1);
    auto client = std::async(std::launch::async, [&] {
      for (Sequence& request : requests) request.send(runner);
    });
    EXPECT_EQ(client.wait_for(30ms), std::future_status::timeout);
    watched->awaitBatch(1);
    while (runner.getStatistics().queueDepth < (prefetches ? 3 : 2)) std::this_thread::yield();
    watched->hold(false);
    client.get();
    EXPECT_THROW(requests[1].results(), ApplicationRuntimeError);
    EXPECT_TRUE(isClose(requests[3].results()[1], floats({}, {10})));
    EXPECT_EQ(runner.getStatistics().maxQueueDepth, prefetches ? 3 : 2);  // With the blocked client's.
  }
}

/// For requests of these lengths, the mask that each token sees and the whole of the unpack info.
std::pair<Shape, Shape> layoutOf(const Shape& lengths, PackRunnerConfig config) {
  static const auto kEcho = Compiler::compile(onnxModel(R"(
    g (int32[2,8] mask, int32[5,1] info) => (int32 masks, int32 infos) <int64[2] row = {1, -1}, int64[2] each = {5, 1}> {
      flatMask = Reshape(mask, row)  masks = Tile(flatMask, each)  flatInfo = Reshape(info, row)  infos = Tile(flatInfo, each) })"),
                                              {});
  config.timeoutInMicroSeconds = INT32_MAX;
  config.maskName = "mask";
  config.unpackInfoInputName = "info";
  PackRunner runner(kEcho, config);
  Random random;
  std::vector<Sequence> requests;
  for (const int64_t length : lengths)
    requests.emplace_back(Sequence::random(runner, random, length)).inputs["info"] = {};
  serveAll(std::move(runner), requests);
  return {requests[0].results()[0].values<int64_t>(), requests[0].results()[1].values<int64_t>()};
}

// The masks are those that Graphcore's own offline packer makes.
TEST(PackRunner, LaysOutAHandPreparedModelAsPoprtDoes) {
  PackRunnerConfig config;
  EXPECT_EQ(layoutOf({3, 2, 4, 2}, config),
            std::pair(Shape{1, 1, 1, 2, 2, 3, 3, 3, 3, 4, 4, 0, 0, 0, 0, 0}, Shape{3, 2, 4, 2, 0}));
  config.enableSingleRowMode("mask");
  EXPECT_EQ(layoutOf({3, 2, 4, 2}, config),
            std::pair(Shape{1, 1, 1, 2, 2, 0, 0, 0, 1, 1, 1, 1, 2, 2, 0, 0}, Shape{3, 5, 4, 4, 0}));
  config.algo = PackAlgorithm::FirstFit;
  EXPECT_EQ(layoutOf({3, 2, 4, 2}, config),
            std::pair(Shape{1, 1, 1, 2, 2, 3, 3, 0, 1, 1, 1, 1, 0, 0, 0, 0}, Shape{3, 2, 3, 8, 0}));
  config.algo = PackAlgorithm::NextFit;
  config.delimiterNum = 1;
  EXPECT_EQ(layoutOf({3, 2, 4, 2}, config),
            std::pair(Shape{1, 1, 1, 0, 2, 2, 0, 0, 1, 1, 1, 1, 0, 2, 2, 0}, Shape{4, 4, 5, 3, 0}));
}

std::shared_ptr<Executable> preparedByHand(const std::string& mask) {
  return Compiler::compile(onnxModel(formatted(R"(
    g (float[2,8,1] x, int32[2,8] mask, int32[5,1] unpack_info, float[5] offset) => (float y, float first) <int64[1] one = {{1}}, int64[2] two = {{1, 2}}, int64[1] flat = {{5}}, int64 zero = {{0}}> {{
      v = Unsqueeze(x, one)  t = Transpose<perm = [0,1,3,2]>(v)  products = MatMul(v, t)  scores = Sub(products, products)
      {}
      masked = Add(scores, confined)  weights = Softmax(masked)  mixed = MatMul(weights, v)  y = Squeeze(mixed, one)
      rows = ai.graphcore.Unpack<max_valid_num = 5, segment_max_size = [8]>(y, unpack_info)
      column = Gather<axis = 1>(rows, zero)  picked = Reshape(column, flat)  first = Add(picked, offset)
    }})",
                                               mask)),
                           {});
}

TEST(PackRunner, RunsAttentionMaskAndUnpack) {
  const auto model = preparedByHand(R"(confined = ai.graphcore.AttentionMask<dataType = "FLOAT">(mask, scores))");
  for (const PackAlgorithm algorithm : {PackAlgorithm::NextFit, PackAlgorithm::FirstFit}) {
    for (const int delimiters : {0, 1}) {
      PackRunnerConfig config = patient();
      config.algo = algorithm;
      config.delimiterNum = delimiters;
      PackRunner runner(model, config);
      Random random;
      std::vector<Sequence> requests;
      for (const int64_t length : {3, 6, 2, 1, 8, 4, 4, 1, 1})
        requests.push_back(Sequence::random(runner, random, length));
      serveAll(std::move(runner), requests);
      for (const Sequence& request : requests) {  // With equal scores, attention is the mean.
        const std::vector<double> x = request.arrays[0].values<double>();
        const double mean = std::reduce(x.begin(), x.end()) / std::ssize(x);
        EXPECT_TRUE(isClose(request.results()[0], floats({1, std::ssize(x), 1}, std::vector(x.size(), mean))));
        EXPECT_TRUE(isClose(request.results()[1], floats({1}, {mean + request.arrays[2].values<double>()[0]})));
      }
    }
  }
}

void expectNothingCrosses(const std::string& attention) {
  const auto model = Compiler::compile(onnxModel(formatted(R"(
    g (float[1,4,1] x, int32[1,4] mask) => (float y) <int64[1] one = {{1}}> {{
      v = Unsqueeze(x, one)  t = Transpose<perm = [0,1,3,2]>(v)  scores = MatMul(v, t)
      confined = ai.graphcore.AttentionMask<dataType = "FLOAT">(mask, scores)
      {}
    }})",
                                                           attention)),
                                       {});
  for (const double neighbour : {1e6, 0.0 + NAN, 0.0 + INFINITY}) {
    PackRunner runner(model, patient());
    const Array ones = Array::of({DataType::S32, {1, 2}}, {1, 1});
    std::vector<Sequence> requests;
    for (const double x : {2.0, neighbour})
      requests.emplace_back(runner, 2, std::vector{floats({1, 2, 1}, {x, x}), ones});
    serveAll(std::move(runner), requests);
    EXPECT_TRUE(isClose(requests[0].results()[0], floats({1, 2, 1}, {2, 2}))) << neighbour;
    const double own = std::isfinite(neighbour) ? neighbour : NAN;
    EXPECT_TRUE(isClose(requests[1].results()[0], floats({1, 2, 1}, {own, own}))) << neighbour;
  }
}

TEST(PackRunner, NothingCrossesAnAttentionMask) {
  const std::string weighing = "mixed = MatMul(weights, v)  y = Squeeze(mixed, one)";
  expectNothingCrosses("masked = Add(scores, confined)  weights = Softmax(masked) " + weighing);
  expectNothingCrosses("y = com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x, , , confined)");
  EXPECT_ERROR(expectNothingCrosses("masked = Add(scores, confined)  weights = Exp(masked) " + weighing),
               "could let one request change another");
}

TEST(PackRunner, RefusesARequestThatUnpackWouldCutShort) {
  PackRunner runner(Compiler::compile(onnxModel(R"(g (float[2,8] x, int32[3] info) => (float y) {
    y = ai.graphcore.Unpack<max_valid_num = 3, segment_max_size = [4]>(x, info) })"),
                                      {}),
                    PackRunnerConfig(0, 0, "x"));
  EXPECT_ERROR(Sequence(runner, 4, {floats({5}, {1, 1, 1, 1, 1})}).send(runner), "the model takes 4");
}

TEST(PackRunner, RefusesAModelWhosePreparationMissedItsAttention) {
  const auto model = preparedByHand(
      "real = Cast<to = 9>(mask) number = Cast<to = 1>(real) row = Log(number) confined = Unsqueeze(row, two)");
  PackRunnerConfig config;
  config.enableSingleRowMode("mask");
  EXPECT_ERROR(PackRunner(model, config), "output 'y' of a request depends on its neighbour");
  config.checkIsolation = false;
  EXPECT_NO_THROW(PackRunner(model, config));
}

}  // namespace
}  // namespace poprt::test
