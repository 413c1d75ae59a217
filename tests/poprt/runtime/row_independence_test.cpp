#include "poprt/logging.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

/// Whether four requests of one row share a batch of a model from x, which is float[4,4,4], to a y of the same shape.
/// Each must get the same answer whatever the others send, unless it is refused.
bool shareABatch(const std::string& nodes) {
  const auto model = Compiler::compile(onnxModel(R"(g (float[4,4,4] x) => (float[?,?,?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] back = {-1},
     int64[1] end = {-9}, int64[2] flat = {16, 4}, int64[3] cube = {4, 4, 4}, int64 axis = {0},
     int64[4,4] own = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14},
     int64[4,4] others = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 12, 13, 12, 15, 14},
     float[4,4] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2},
     float[4,4,1] filter = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2}> {)" +
                                                 nodes + "}"),
                                       {});
  logging::setSink([](logging::Level, const std::string&) {});
  ModelRunner runner(model, {.timeoutNS = 0ns, .batchingDim = 0});
  logging::setSink(nullptr);

  std::vector<float> row(16);
  if (errorFrom([&] {
        ModelRunner(model, {.timeoutNS = 1ns, .batchingDim = 0}).execute({{"x", viewOf(row)}}, {{"y", viewOf(row)}});
      }).starts_with("send whole batches"))
    return false;

  const auto answerTo = [&](std::size_t watched, uint64_t seedOfOthers) {
    std::array<std::vector<float>, 4> rows;
    std::vector<OutputFutureMemoryView> futures;
    futures.reserve(rows.size());
    for (std::size_t index = 0; index < rows.size(); ++index) {
      Random random(index == watched ? 0 : seedOfOthers + index);
      rows[index] = randomFloats(random, {4, 4}).values<float>();
      futures.push_back(runner.executeAsync({{"x", viewOf(rows[index])}}, {{"y", viewOf(rows[index])}}));
    }
    for (const OutputFutureMemoryView& each : futures) each.at("y").get();
    return rows[watched];
  };
  for (std::size_t watched = 0; watched < 4; ++watched)
    EXPECT_EQ(answerTo(watched, 10), answerTo(watched, 20)) << nodes;
  return runner.getStatistics().batchFill == 1;
}

TEST(RowIndependence, CallersShareBatchesWhereRowsStayApart) {
  for (const std::string nodes : {
           "y = Softmax<axis = 1>(x)",
           "m = ReduceMean(x, one) y = Sub(x, m)",
           "f = Reshape(x, flat) p = MatMul(f, w) y = Reshape(p, cube)",
           "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)",
           "t = Transpose<perm = [1, 2, 0]>(x) c = CumSum(t, axis) y = Transpose<perm = [2, 0, 1]>(c)",
           "c = Conv(x, filter) y = MaxPool<kernel_shape = [3], pads = [1, 1]>(c)",
           "a = Slice(x, zero, one) b = Slice(x, one, four) n = Neg(a) y = Concat<axis = 0>(n, b)",
           "y = Slice(x, back, end, two, back)",
           "f = Reshape(x, flat) y = Gather(f, own)",
       }) {
    EXPECT_TRUE(shareABatch(nodes)) << nodes;
  }
}

TEST(RowIndependence, EachRequestRunsAloneWhereRowsMayMix) {
  for (const std::string nodes : {
           "m = ReduceMean(x, zero) y = Sub(x, m)",
           "y = Softmax<axis = 0>(x)",
           "y = CumSum(x, axis)",
           "y = Transpose<perm = [1, 0, 2]>(x)",
           "t = Transpose<perm = [2, 1, 0]>(x) y = Add(x, t)",
           "t = Transpose<perm = [1, 0, 2]>(x) p = MatMul(w, t) y = Transpose<perm = [1, 0, 2]>(p)",
           "a = Slice(x, zero, one) y = Add(x, a)",
           "a = Slice(x, zero, one) b = Slice(x, one, four) y = Concat<axis = 0>(b, a)",
           "y = Slice(x, back, end, zero, back)",
           "f = Reshape(x, flat) y = Gather(f, others)",
           "q, scale, point = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, point)",
       }) {
    EXPECT_FALSE(shareABatch(nodes)) << nodes;
  }
}

TEST(RowIndependence, PaddingNeverChangesAnAnswer) {
  const auto answerOf = [](const std::string& reduction, std::vector<float> x) {
    const auto model =
        onnxModel(formatted("g (float[4,1] x) => (float[4,1] y) {{ all = {}(x) y = Sub(x, all) }}", reduction));
    ModelRunner(Compiler::compile(model, {}), {.batchingDim = 0}).execute({{"x", viewOf(x)}}, {{"y", viewOf(x)}});
    return x;
  };
  EXPECT_THAT(answerOf("ReduceMax", {-1, -3}), ElementsAre(0, -2));
  EXPECT_THAT(answerOf("ReduceMean", {1, 2, 3, 6}), ElementsAre(-2, -1, 0, 3));
  EXPECT_ERROR(answerOf("ReduceMean", {1, 2}), "send whole batches of 4 rows, not 2: node 'all' may mix");
}

}  // namespace
}  // namespace poprt::test
