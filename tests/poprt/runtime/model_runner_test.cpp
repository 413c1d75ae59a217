#include <array>
#include <cstring>
#include <thread>

#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

using runtime::InputMemoryView;
using runtime::ModelRunner;
using runtime::OutputMemoryView;

std::shared_ptr<Executable> lookupModel() {
  static const auto kModel = Compiler::compile(onnxModel(R"(
    g (int64 index, float offset) => (float sum) <float[3] table = {10, 20, 30}> {
      [lookup] found = Gather(table, index)
      sum = Add(found, offset)
    })"),
                                               {});
  return kModel;
}

struct Request {
  int64_t index = 0;
  float offset = 0;
  float sum = -1;

  InputMemoryView inputs() const { return {{"index", {&index, sizeof(index)}}, {"offset", {&offset, sizeof(offset)}}}; }
  OutputMemoryView outputs() { return {{"sum", {&sum, sizeof(sum)}}}; }
};

TEST(ModelRunner, DescribesItsTensors) {
  const ModelRunner runner(lookupModel());
  const std::vector<runtime::InputDesc> inputs = runner.getExecuteInputs();
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].name, "index");
  EXPECT_EQ(inputs[0].dataType, DataType::S64);
  EXPECT_EQ(inputs[0].sizeInBytes, 8);
  EXPECT_FALSE(inputs[0].popefContainsTensorData);
  EXPECT_EQ(runner.getExecuteOutputs().at(0).name, "sum");
}

TEST(ModelRunner, NamesTheTensorThatIsWrong) {
  ModelRunner runner(lookupModel());
  Request request;
  const auto complaint = [&](auto spoil) {
    InputMemoryView inputs = request.inputs();
    OutputMemoryView outputs = request.outputs();
    spoil(inputs, outputs);
    std::string message = errorFrom<Error>([&] { runner.execute(inputs, outputs); });
    EXPECT_EQ(errorFrom<Error>([&] { runner.executeAsync(inputs, outputs); }), message);
    return message;
  };
  EXPECT_THAT(complaint([](auto& in, auto&) { in.erase("offset"); }), HasSubstr("input 'offset' is missing"));
  EXPECT_THAT(complaint([](auto&, auto& out) { out.clear(); }), HasSubstr("output 'sum' is missing"));
  EXPECT_THAT(complaint([](auto& in, auto&) { in["extra"]; }), HasSubstr("unknown input 'extra'"));
  EXPECT_THAT(complaint([](auto& in, auto&) { in["index"].dataSizeBytes = 4; }),
              HasSubstr("'index' has 4 bytes, but int64[] takes 8"));
  EXPECT_THAT(complaint([](auto&, auto& out) { out["sum"].dataSizeBytes = 5; }), HasSubstr("'sum' has 5 bytes"));
  EXPECT_THAT(complaint([](auto&, auto& out) { out["sum"].data = nullptr; }), HasSubstr("null pointer"));
  EXPECT_EQ(request.sum, -1);
}

TEST(ModelRunner, WithoutValidationTakesExtrasButNeverTooLittle) {
  ModelRunner runner(lookupModel(), {.validateIOParams = false});
  std::array<float, 2> large = {-1, -1};
  runner.execute(Request().inputs(), {{"sum", {large.data(), sizeof(large)}}, {"extra", {}}});
  EXPECT_THAT(large, ElementsAre(10, -1));
  EXPECT_ERROR(runner.execute(Request().inputs(), {{"sum", {large.data(), 2}}}), "has 2 bytes");
}

TEST(ModelRunner, AFailedRequestChangesNothing) {
  ModelRunner runner(lookupModel());
  Request request{.index = 3};
  EXPECT_ERROR(runner.execute(request.inputs(), request.outputs()), "node 'lookup': index 3 is out of range");
  const auto futures = runner.executeAsync(request.inputs(), request.outputs());
  EXPECT_THROW(futures.at("sum").get(), Error);
  EXPECT_EQ(request.sum, -1);
  request.index = -1;
  EXPECT_EQ(runner.executeAsync(request.inputs(), request.outputs()).at("sum").get().data, &request.sum);
  EXPECT_EQ(request.sum, 30);
}

TEST(ModelRunner, TakesMisalignedOverlappingMemory) {
  ModelRunner runner(lookupModel());
  runtime::TensorMemory memory(9);
  char* odd = static_cast<char*>(memory.getView().data) + 1;
  runner.execute({{"index", {odd, 8}}, {"offset", {odd, 4}}}, {{"sum", {odd, 4}}});
  float sum = 0;
  std::memcpy(&sum, odd, sizeof(sum));
  EXPECT_EQ(sum, 10);
}

TEST(ModelRunner, ReadsAnyByteButZeroAsTrue) {
  ModelRunner runner(Compiler::compile(onnxModel("g (bool[2] x) => (uint8[2] y) { y = Cast<to = 2>(x) }"), {}));
  std::array<uint8_t, 2> values = {255, 0};
  runner.execute({{"x", {values.data(), 2}}}, {{"y", {values.data(), 2}}});
  EXPECT_THAT(values, ElementsAre(1, 0));
}

TEST(ModelRunner, GivesEachThreadItsOwnAnswers) {
  ModelRunner runner(lookupModel());
  std::vector<std::jthread> clients(6);
  for (int client = 0; client < std::ssize(clients); ++client) {
    clients[client] = std::jthread([&runner, client] {
      for (int turn = 0; turn < 300; ++turn) {
        Request request{turn % 3, static_cast<float>(client)};
        if (turn % 2 == 0) {
          runner.execute(request.inputs(), request.outputs());
        } else {
          runner.executeAsync(request.inputs(), request.outputs()).at("sum").wait();
        }
        ASSERT_EQ(request.sum, 10 * (turn % 3 + 1) + client);
      }
    });
  }
}

TEST(ModelRunner, FinishesQueuedWorkWhenMovedAndDestroyed) {
  std::vector<Request> requests(500);
  {
    ModelRunner first(lookupModel());
    for (Request& request : requests) first.executeAsync(request.inputs(), request.outputs());
    ModelRunner second(lookupModel());
    static_cast<runtime::BaseRunner&>(second) = std::move(first);
    EXPECT_ERROR(first.getExecuteInputs(), "moved from");  // NOLINT(bugprone-use-after-move)
  }
  EXPECT_THAT(requests, testing::Each(testing::Field(&Request::sum, 10)));
}

TEST(ModelRunner, NamesTheSettingThatIsWrong) {
  EXPECT_ERROR(ModelRunner(lookupModel(), {.runnerType = runtime::RunnerType::PackRunner}), "runnerType is PackRunner");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.timeoutNS = std::chrono::nanoseconds(-1)}), "cannot be negative");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.batchingDim = 0}), "'index' is int64[], with no rows");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.ringBufferSizeMultiplier = 0}), "ringBufferSizeMultiplier");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.replicaIdToDevice = {{3, nullptr}}}), "replica 3 is a null pointer");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.flushByName = {{{"other", {}}}, {}}}), "unknown flushByName input 'other'");
  EXPECT_ERROR(ModelRunner(lookupModel(), {.flushByName = {{{"index", {}}}, {}}}), "one row or one batch");
}

}  // namespace
}  // namespace poprt::test
