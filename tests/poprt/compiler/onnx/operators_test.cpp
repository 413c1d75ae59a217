// What ONNX's backend tests leave out: branches that fail, loops that stop, sequences, bytes, and limits.
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

Array flag(bool value) { return Array::of({DataType::BOOL}, {value ? 1.0 : 0.0}); }

std::string refusalOfGraph(const std::string& graph, const std::string& target = "") {
  return errorFrom<Error>([&] { Compiler::compile(onnxModel(graph), {}, {.ipuVersion = target}); });
}

void expectResult(const std::shared_ptr<Executable>& executable, const std::vector<Array>& inputs,
                  const Array& expected) {
  for (const std::vector<Array>& outputs : runOnBothSimulators(executable, inputs))
    EXPECT_TRUE(isClose(outputs.at(0), expected));
}

const std::string kBranches = R"(
  g (bool c, float[3] x, int64[3] i) => (float[3] y) {
    y = If<then_branch = a () => (float[3] t) { p = Gather(x, i) s = Softmax(p) t = Max(p, s) },
           else_branch = b () => (float[3] e) { e = Neg(x) }>(c)
  })";

TEST(If, TheBranchThatIsNotTakenCannotFail) {
  const auto executable = Compiler::compile(onnxModel(kBranches), {});
  const Array x = floats({3}, {1, 2, 3});
  expectResult(executable, {flag(true), x, integers({3}, {2, 0, 1})}, floats({3}, {3, 1, 2}));
  expectResult(executable, {flag(false), x, integers({3}, {9, 9, 9})}, floats({3}, {-1, -2, -3}));
  EXPECT_ERROR(runOnBothSimulators(executable, {flag(true), x, integers({3}, {9, 9, 9})}), "index 9 is out of range");
}

TEST(If, CyclesFollowThePathAndTheReportGivesTheWorst) {
  const auto executable = Compiler::compile(onnxModel(kBranches), {});
  const auto cyclesIf = [&](bool taken) {
    runtime::ModelRunner runner(executable);
    execute(runner, {flag(taken), floats({3}, {1, 2, 3}), integers({3}, {0, 0, 0})});
    return static_cast<int64_t>(runner.getStatistics().simulatedCycles);
  };
  EXPECT_LT(cyclesIf(false), cyclesIf(true));
  EXPECT_EQ(cyclesIf(true), device::link(executable->getPopefModel()).program.tilePlan->cycles().total());
}

TEST(Loop, StopsWhenItsDataSaysSo) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (float x) => (float y) <int64 most = {6}, bool yes = {1}, float ten = {10}> {
      y = Loop<body = b (int64 i, bool going, float v) => (bool more, float twice) { twice = Add(v, v) more = Less(twice, ten) }>(most, yes, x)
    })"),
                                            {});
  for (const auto& [x, y] : {std::pair(7.0, 14.0), {1, 16}, {-1, -64}})
    expectResult(executable, {floats({}, {x})}, floats({}, {y}));
}

TEST(Sequences, AreResolvedWhenCompiling) {
  const std::string start = "g (float[3] x, int64 i) => (float[?] y) <int64 n = {3}> { parts = SplitToSequence(x) ";
  expectResult(Compiler::compile(onnxModel(start + R"(none = SequenceEmpty()
      all = Loop<body = b (int64 k, bool c, seq(float[1]) s) => (bool d, seq(float[1]) t) <int64 front = {0}> {
        d = Identity(c) item = SequenceAt(parts, k) t = SequenceInsert(s, item, front) }>(n, , none)
      y = ConcatFromSequence<axis = 0>(all) })"),
                                 {}),
               {floats({3}, {1, 2, 3}), integers({}, {0})}, floats({3}, {3, 2, 1}));
  EXPECT_THAT(refusalOfGraph(start + "y = SequenceAt(parts, i) }", "ipu21"), HasSubstr("--bind (boundInputs) for 'i'"));
  EXPECT_THAT(refusalOfGraph(start + "y = SequenceAt(parts, n) }"), HasSubstr("position 3 is outside the sequence"));
  EXPECT_THAT(refusalOfGraph(start + "y = Relu(parts) }"), HasSubstr("does not take a sequence"));
}

TEST(Quantization, DequantizedProductsRunOnBytes) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (int8[1,2] q) => (float[1,2] y)
    <float s = {0.5}, int8 z = {-3}, uint8[2,2] w = {1, 255, 10, 0}, float[2] ws = {1, 2}, uint8[2] wz = {0, 128}> {
      a = DequantizeLinear(q, s, z)
      b = DequantizeLinear<axis = 1>(w, ws, wz)
      y = MatMul(a, b)
    })"),
                                            {});
  // [65, -1] x [[1, 254], [10, -256]]
  expectResult(executable, {Array::of({DataType::S8, {1, 2}}, {127, -5})}, floats({1, 2}, {55, 16766}));
  const Program program = device::link(executable->getPopefModel()).program;
  const auto product = std::ranges::find_if(program.steps, [](const Step& step) { return isPacked(step.primitive); });
  ASSERT_NE(product, program.steps.end());
  EXPECT_EQ(program.tensors[product->operands[1]].type.element, DataType::S8);
}

TEST(Importer, RefusesWhatIsPastItsLimits) {
  const auto filling = [](const std::string& shape, const std::string& rest) {
    return refusalOfGraph(formatted("g (float x) => (float y) <int64[{}] s = {{{}}}> {{ c = ConstantOfShape(s) {} }}",
                                    1 + std::ranges::count(shape, ','), shape, rest));
  };
  EXPECT_THAT(filling("1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "y = Add(x, c)"), HasSubstr("rank 17 is past the limit"));
  EXPECT_THAT(filling("1000000,1000000", "y = Add(x, c)"), HasSubstr("past the limit of 68719476736 elements"));
  EXPECT_THAT(refusalOfGraph(
                  R"(g (float[2] x) => (float[?] y) <int64[2] p = {0, 9000000000}> { y = Pad<mode = "edge">(x, p) })"),
              HasSubstr("pads an axis to at most"));
  EXPECT_THAT(filling("100000,100000", "y = Add(x, c)"), HasSubstr("would be folded, which is past the limit"));
  EXPECT_THAT(filling("20000,20000", "y = MatMul(c, c)"), HasSubstr("past the limit of 2^38 operations"));
  EXPECT_THAT(refusalOfGraph(R"(g (float x) => (float y) <int64 n = {2000000000}> {
      y = Loop<body = b (int64 i, bool c, float v) => (bool c, float v) {}>(n, , x) })",
                             "ipu21"),
              HasSubstr("unrolled past the limit"));
}

TEST(Loop, TripsThatItNeverMakesCannotFail) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (int64 last, float[3] x) => (float y) <int64 most = {6}, bool yes = {1}, float zero = {0}, float[3] table = {1, 2, 4}> {
      y = Loop<body = b (int64 i, bool going, float v) => (bool more, float sum) {
        a = Gather(table, i) c = Gather(x, i) sum = Sum(v, a, c) more = Less(i, last) }>(most, yes, zero)
    })"),
                                            {});
  const Array x = floats({3}, {10, 20, 40});
  expectResult(executable, {integers({}, {2}), x}, floats({}, {77}));
  EXPECT_ERROR(runOnBothSimulators(executable, {integers({}, {3}), x}), "index 3 is out of range");
}

TEST(Sequences, MapAndKeepTheirElementType) {
  const auto executable = Compiler::compile(onnxModel(R"(g (bfloat16[2] x) => (bfloat16[2] y) {
      parts = SplitToSequence(x)
      all = SequenceMap<body = b (bfloat16[1] a) => (bfloat16[1] n) { n = Neg(a) }>(parts)
      y = ConcatFromSequence<axis = 0>(all) })"),
                                            {});
  const auto brainFloats = [](std::array<uint16_t, 2> bits) {
    return fromRawBytes({DataType::BF16, {2}}, bits.data());
  };
  expectResult(executable, {brainFloats({0x3f80, 0xc000})}, brainFloats({0xbf80, 0x4000}));
}

TEST(Quantization, ScalesStayFloat32InFloat16Models) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (float[1,2] x) => (float[1,1] y) <int8[2,1] w = {127, 100}, float ws = {0.0003}> {
      q, s, z = DynamicQuantizeLinear(x)
      sums = MatMulInteger(q, w, z)
      f = Cast<to = 1>(sums)
      both = Mul(s, ws)
      y = Mul(f, both)
    })"),
                                            {}, {.precision = "fp16"});
  for (const auto& outputs : runOnBothSimulators(executable, {floats({1, 2}, {0.005, 0.005})})) {
    EXPECT_TRUE(isClose(outputs[0], floats({1, 1}, {0.005 * 227 * 0.0003}), 2e-3, 0));
  }
}

TEST(Importer, TakesOldAndOptimisedForms) {
  const auto check = [](int opset, const std::string& node, const std::vector<double>& x, const Array& expected) {
    SCOPED_TRACE(node);
    const std::string start = "g (float[1,2] x) => (float[1,?] y) <float[2] w = {2, 3}, float[1] one = {1}> { y = ";
    expectResult(Compiler::compile(onnxModel(start + node + " }", opset), {}), {floats({1, 2}, x)}, expected);
  };
  check(1, "Pad<paddings = [0, 1, 0, 0]>(x)", {1, 2}, floats({1, 3}, {0, 1, 2}));
  check(1, "Elu<consumed_inputs = [0]>(x)", {-100, 2}, floats({1, 2}, {-1, 2}));
  check(7, "Clip<min = 1.0>(x)", {0, INFINITY}, floats({1, 2}, {1, std::numeric_limits<float>::max()}));
  check(11, "LayerNormalization<epsilon = 0.0>(x, w)", {1, 5}, floats({1, 2}, {-2, 3}));
  check(11, "SimplifiedLayerNormalization<epsilon = 0.0>(x, w)", {1, 7}, floats({1, 2}, {0.4, 4.2}));
  check(18, "GroupNormalization<num_groups = 1, epsilon = 0.0>(x, one, one)", {1, 5}, floats({1, 2}, {0, 2}));
  EXPECT_THAT(refusalOfGraph("g (int64[1,1] x) => (int64[1,1] y) { y = Gemm<alpha = 0.5>(x, x) }"),
              HasSubstr("cannot be scaled by 0.5"));
  expectResult(
      Compiler::compile(onnxModel("g (float[1,0] x) => (float[1,2] y) <float[0,2] w = {}> { y = MatMul(x, w) }"), {}),
      {floats({1, 0}, {})}, floats({1, 2}, {0, 0}));
}

}  // namespace
}  // namespace poprt::test
