// What ONNX's backend tests leave out: branches that fail, loops that stop, sequences, bytes, and limits.
#include "runtime/device/linked_program.hpp"
#include "runtime/program/tile_plan.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

Array flag(bool value) { return Array::of({DataType::BOOL}, {value ? 1.0 : 0.0}); }

std::string refusalOf(const std::string& graph) {
  return errorFrom<Error>([&] { Compiler::compile(onnxModel(graph), {}); });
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
  EXPECT_THAT(refusalOf(start + "y = SequenceAt(parts, i) }"), HasSubstr("--bind (boundInputs) for 'i'"));
  EXPECT_THAT(refusalOf(start + "y = SequenceAt(parts, n) }"), HasSubstr("position 3 is outside the sequence"));
  EXPECT_THAT(refusalOf(start + "y = Identity(parts) }"), HasSubstr("output 'y' is a sequence"));
  EXPECT_THAT(refusalOf(start + "y = Relu(parts) }"), HasSubstr("does not take a sequence"));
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
  EXPECT_EQ(program.tensors[product->result].type.element, DataType::S32);
}

TEST(Importer, SaysWhatToAskForInsteadOfAShapeThatDependsOnData) {
  const std::string model = "g (float[3] x) => (int64[1,?] y) { scores = Relu(x) y = NonZero(scores) }";
  EXPECT_THAT(refusalOf(model), AllOf(HasSubstr("node 'y'"), HasSubstr("--outputs scores")));
  EXPECT_EQ(compileAndRun(onnxModel(model), {floats({3}, {1, 2, 3})}, {}, {"scores"}).size(), 1);
}

TEST(Importer, RefusesWhatIsPastItsLimits) {
  const auto filling = [](const std::string& shape, const std::string& rest) {
    return refusalOf(formatted("g (float x) => (float y) <int64[{}] s = {{{}}}> {{ c = ConstantOfShape(s) {} }}",
                               1 + std::ranges::count(shape, ','), shape, rest));
  };
  EXPECT_THAT(filling("1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "y = Add(x, c)"), HasSubstr("rank 17 is past the limit"));
  EXPECT_THAT(filling("1000000,1000000", "y = Add(x, c)"), HasSubstr("past the limit of 68719476736 elements"));
  EXPECT_THAT(filling("100000,100000", "y = Add(x, c)"), HasSubstr("would be folded, which is past the limit"));
  EXPECT_THAT(filling("20000,20000", "y = MatMul(c, c)"), HasSubstr("past the limit of 2^38 operations"));
  EXPECT_THAT(refusalOf(R"(g (float x) => (float y) <int64 n = {2000000000}> {
      y = Loop<body = b (int64 i, bool c, float v) => (bool c, float v) {}>(n, , x) })"),
              HasSubstr("expand past the limit"));
}

}  // namespace
}  // namespace poprt::test
