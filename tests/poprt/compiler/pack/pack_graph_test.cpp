// A packed request must give what the unpacked model gives for that request alone, at its own length.
#include <cmath>

#include "runtime/device/linked_program.hpp"
#include "tests/support/packs.hpp"

namespace poprt::test {
namespace {

using runtime::PackAlgorithm;
using runtime::PackRunner;

constexpr int64_t kLength = 8;  // As large as the hidden size, so that sizes alone cannot tell the axes apart.

/// A model of `ids` and `attention_mask`. Its body starts from the embeddings `x`, and from `length` as [1].
std::string modelWith(const std::string& outputs, const std::string& body) {
  Random random(3);
  const auto weights = [&](int64_t count) {
    std::string text;
    while (count-- > 0) text += formatted("{:.3f}{}", random.real(-1, 1), count > 0 ? "," : "");
    return text;
  };
  const std::string words = weights(80);
  const std::string places = weights(96);
  const std::string dense = weights(64);
  return onnxModel(formatted(R"(
    g (int64[batch,tokens] ids, int64[batch,tokens] attention_mask) => ({})
      <float[10,8] words = {{{}}}, float[12,8] places = {{{}}}, float[8,8] dense = {{{}}}, float[8] ones = {{1,1,1,1,1,1,1,1}},
       int64[1] axis0 = {{0}}, int64[1] axis1 = {{1}}, int64[1] axis2 = {{2}}, int64[2] axes12 = {{1,2}}, int64[4] heads = {{0,0,2,4}},
       int64[3] merged = {{0,0,8}}, int64 zero = {{0}}, int64 one = {{1}}, int64 last = {{-1}}, float lowest = {{-3.4e38}}, float unit = {{1}}> {{
      x = Gather(words, ids)
      length = Shape<start = 1>(ids)
      {}
    }})",
                             outputs, words, places, dense, body));
}

const char* const kAttention = R"(
  q = MatMul(h, dense)  split = Reshape(q, heads)  plain = Reshape(h, heads)
  query = Transpose<perm = [0,2,1,3]>(split)  key = Transpose<perm = [0,2,3,1]>(plain)  value = Transpose<perm = [0,2,1,3]>(plain)
  scores = MatMul(query, key)
  real = Cast<to = 1>(attention_mask)  padding = Sub(unit, real)  row = Mul(padding, lowest)  mask = Unsqueeze(row, axes12)
  MASKING
  weights = Softmax(masked)  mixed = MatMul(weights, value)  back = Transpose<perm = [0,2,1,3]>(mixed)
  context = Reshape(back, merged)  sum = Add(context, h)  y = LayerNormalization(sum, ones, ones))";

std::string attention(const std::string& masking) {
  std::string text = kAttention;
  return text.replace(text.find("MASKING"), 7, masking);
}

std::string encoder() {
  return modelWith("float[?,?,?] y, float[?,?] first, float[?,?] mean",
                   "own = Slice(places, axis0, length) h = Add(x, own)" + attention("masked = Add(scores, mask)") + R"(
    picked = Gather<axis = 1>(y, zero)  first = MatMul(picked, dense)
    column = Unsqueeze(real, axis2)  kept = Mul(y, column)  total = ReduceSum<keepdims = 0>(kept, axis1)
    count = ReduceSum<keepdims = 0>(column, axis1)  mean = Div(total, count))");
}

/// With RoBERTa's positions, a causal mask as GPT-2 has it, a cache, and the last token.
std::string decoder() {
  return modelWith("float[?,?,?] y, float[?,?,?,?] key, float[?,?] final", R"(
    isPad = Equal(ids, one)  isWord = Not(isPad)  counts = Cast<to = 7>(isWord)  running = CumSum(counts, one)
    own = Gather(places, running)  h = Add(x, own))" + attention(R"(
    square = Concat<axis = 0>(length, length)  all = ConstantOfShape<value = bool[1] {1}>(square)  causal = Trilu<upper = 0>(all)
    earlier = Where(causal, scores, lowest)  masked = Add(earlier, mask))") + " final = Gather<axis = 1>(y, last)");
}

CompilerOptions packing() {
  return {.dimensions = {{"batch", 3}, {"tokens", kLength}}, .pack = true, .packMaxValidNum = 6};
}

void expectAsAlone(const std::string& model, const Sequence& request, double tolerance = 1e-4) {
  const CompilerOptions alone{.ipuVersion = "cpu",
                              .dimensions = {{"batch", 1}, {"tokens", request.arrays[0].type().dim(1)}}};
  for (std::size_t index = 0; const Array& expected : compileAndRun(model, request.arrays, alone)) {
    EXPECT_TRUE(isClose(request.results()[index++], expected, tolerance, tolerance));
  }
}

void expectPackable(const std::string& model, const CompilerOptions& options = packing(), double tolerance = 1e-4) {
  const auto executable = Compiler::compile(model, {}, options);
  for (const char* simulator : {"fast", "tiles"}) {
    setenv("POPRT_SIMULATOR", simulator, 1);
    PackRunner runner(executable, patient());
    unsetenv("POPRT_SIMULATOR");
    Random random;
    std::vector<Sequence> requests;
    for (const int64_t length : {3, 1, 8, 5, 2, 7, 4}) requests.push_back(Sequence::random(runner, random, length));
    serveAll(std::move(runner), requests);
    for (const Sequence& request : requests) expectAsAlone(model, request, tolerance);
  }
}

TEST(Pack, ConfinesAttentionPositionsAndPooling) {
  expectPackable(encoder());
  expectPackable(decoder());
  CompilerOptions options = packing();
  options.enableGatherSimplifier = false;
  expectPackable(decoder(), options);
  options.precision = "fp16";
  options.fp16SkipOpTypes = {"Softmax"};
  expectPackable(encoder(), options, 3e-2);
  expectPackable(modelWith("float y", "h = Identity(x)" + attention(R"(
    low = Constant<value = float {-1e9}>()  isPadding = Less(mask, low)  masked = Where(isPadding, low, scores))")));
}

TEST(Pack, QuantisesEachRequestByItsOwnRange) {
  const std::string model = modelWith("float y", R"(
    step = Constant<value = float {0.01}>()  none = Constant<value = int8 {0}>()  w = QuantizeLinear(dense, step, none)
    q, scale, z = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, z)  wide = Cast<to = 1>(sums)
    steps = Mul(ones, step)  both = Mul(scale, steps)  product = Mul(wide, both)  biased = Add(product, ones)  y = Add(biased, x))");
  expectPackable(model);
  // The scales stay in a table of the requests, and are never spread over the tokens.
  const Program program = device::link(Compiler::compile(model, {}, packing())->getPopefModel()).program;
  const auto* product = std::get_if<QuantizedProduct>(&program.steps.back().primitive);
  ASSERT_NE(product, nullptr);
  EXPECT_TRUE(product->owners && product->residual);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long models take several lines.
TEST(Pack, FollowsTheTokenAxisWhereverItGoes) {
  for (const char* body : {
           "t = Transpose<perm = [2,0,1]>(x)  e = Exp(t)  y = ReduceSum(e, axis0)",
           "t = Transpose<perm = [0,2,1]>(x)  y = MatMul(dense, t)",
           "flat = Flatten<axis = 2>(x)  p = Gemm(flat, dense, ones)  y = Softmax(p)",
           "a, b = Split<axis = 2, num_outputs = 2>(x)  n = Neg(b)  y = Concat<axis = 2>(n, a)",
           "wide = Constant<value = int64[6] {0,0,1,0,0,2}>()  y = Pad(x, wide)",
           "r = Range(zero, length, one)  f = Cast<to = 1>(r)  s = Sin(f)  c = Unsqueeze(s, axis1)  y = Mul(x, c)",
           "m = ReduceMean(x, axis1)  y = Sub(x, m)",
           "y = ReduceMean(x, axes12)",
           "y = ReduceMax(x, axis1)",
           "y = Softmax<axis = 1>(x)",
           "t = Transpose<perm = [0,2,1]>(x)  y = MatMul(t, x)",
           "count = ReduceSum(attention_mask)  few = Less(count, axis2)  most = ReduceMax(x, axis1)  mean = "
           "ReduceMean(x, axis1)  y = Where(few, most, mean)",
           "y = ReduceProd(x, axis1)",
           "y = CumSum(x, one)",
           "y = CumSum(x, last)",
           "best = ArgMax<axis = 1, keepdims = 0>(ids)  y = Gather<axis = 1>(x, best)",
           "first = Slice(x, axis0, axis1, axis1)  shape = Shape(x)  spread = Expand(first, shape)  y = Concat<axis = "
           "2>(x, spread)",
           "t = Transpose(words)  y = Gather<axis = 1>(t, ids)",
           "y = Cast<to = 1>(attention_mask)",
       }) {
    SCOPED_TRACE(body);
    expectPackable(modelWith("float y", body));
  }
}

TEST(Pack, RefusesWhateverElseMixesTokensByName) {
  for (const char* body : {
           "[culprit] y = LayerNormalization<axis = 1>(x, ones)",

           "t = Transpose<perm = [0,2,1]>(x)  [culprit] y = MatMul(x, t)",
           "[culprit] y = Concat<axis = 1>(x, x)",
           "[culprit] y = Slice(x, axis1, length, axis1)",
           "[culprit] y = Gather<axis = 1>(x, one)",
           "[culprit] y = CumSum<reverse = 1>(x, one)",
           "[culprit] y = CumSum<exclusive = 1>(x, one)",
           "t = Transpose<perm = [0,2,1]>(x)  [culprit] y = AveragePool<kernel_shape = [3], pads = [1,1]>(t)",
           "five = Slice(x, axis0, ends, axis2)  swapped = Concat<axis = 0>(axis1, ends, length)  "
           "[culprit] r = Reshape(five, swapped)  y = Neg(r)",
           "capped = Min(length, axis2)  count = Cast<to = 1>(capped)  [culprit] y = Div(x, count)",
           "several = Greater(length, one)  n = Neg(x)  [culprit] y = Where(several, x, n)",
           "[culprit] count = Cast<to = 1>(length)  y = Div(x, count)",
           "r = Range(zero, length, one)  fromEnd = Sub(length, r)  [culprit] own = Gather(places, fromEnd)  y = "
           "Add(x, own)",
       }) {
    const std::string model = modelWith("float y", std::string("ends = Constant<value = int64[1] {5}>() ") + body);
    EXPECT_THAT(errorFrom([&] { Compiler::compile(model, {}, packing()); }), HasSubstr("'culprit' cannot be packed"))
        << body;
  }
}
// NOLINTEND(bugprone-suspicious-missing-comma)

TEST(Pack, SaysWhatItNeedsOfTheModel) {
  EXPECT_ERROR(Compiler::compile(onnxModel("g (float[2,8] x) => (float y) { y = Neg(x) }"), {}, {.pack = true}),
               "dynamic axes");
  CompilerOptions options = packing();
  options.packMaskInput = "ids";
  EXPECT_ERROR(Compiler::compile(encoder(), {}, options), "name it with packMaskInput");
  EXPECT_ERROR(runtime::ModelRunner(Compiler::compile(encoder(), {}, packing())), "needs a PackRunner");
}

TEST(Pack, NeighboursAndPlaceChangeNothing) {
  Random random;
  for (const std::string& model : {encoder(), decoder()}) {
    const auto executable = Compiler::compile(model, {}, packing());
    for (int round = 0; round < 10; ++round) {
      const uint64_t seed = random.between(0, 1000);
      const int64_t length = random.between(1, kLength);
      std::optional<std::vector<Array>> first;
      for (int arrangement = 0; arrangement < 8; ++arrangement) {
        runtime::PackRunnerConfig config = patient();
        config.algo = random.pick({PackAlgorithm::NextFit, PackAlgorithm::FirstFit});
        if (random.flip()) config.enableSingleRowMode("attention_mask", "", static_cast<int>(random.between(0, 2)));
        PackRunner runner(executable, config);
        const int64_t place = random.between(0, 6);
        Random own(seed);
        std::vector<Sequence> requests;
        for (int64_t index = 0, count = place + random.between(1, 4); index < count; ++index) {
          requests.push_back(index == place ? Sequence::random(runner, own, length)
                                            : Sequence::random(runner, random, random.between(1, kLength)));
        }
        serveAll(std::move(runner), requests);
        if (!first) first = requests[place].results();
        for (std::size_t output = 0; output < first->size(); ++output)
          EXPECT_TRUE(isClose(requests[place].results()[output], (*first)[output]));
      }
    }
  }
}

TEST(Pack, NotEvenANanReachesANeighbour) {
  const std::string model = onnxModel(R"(
    g (float[batch,tokens,4] x) => (float y) <int64[1] axis = {1}, int64 one = {1}> {
      t = Transpose<perm = [0,2,1]>(x)  scores = MatMul(x, t)  weights = Softmax(scores)  mixed = MatMul(weights, x)
      running = CumSum(mixed, one)  y = ReduceSum(running, axis)
    })");
  for (const char* simulator : {"fast", "tiles"}) {
    setenv("POPRT_SIMULATOR", simulator, 1);
    PackRunner runner(Compiler::compile(model, {}, packing()), patient());
    unsetenv("POPRT_SIMULATOR");
    Random random;
    const auto poison = [&] { return Sequence(runner, 1, {floats({1, 1, 4}, {NAN, INFINITY, NAN, 1})}); };
    std::vector requests = {poison(), Sequence::random(runner, random, 3), poison()};
    serveAll(std::move(runner), requests);
    expectAsAlone(model, requests[1]);
  }
}

}  // namespace
}  // namespace poprt::test
