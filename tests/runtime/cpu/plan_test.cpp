#include "runtime/cpu/plan.hpp"

#include "poprt/compiler/cpu/schedule.hpp"
#include "poprt/compiler/ir/interpreter.hpp"
#include "runtime/cpu/executor.hpp"
#include "runtime/device/linked_program.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/models.hpp"

namespace poprt::test {
namespace {

/// Runs the graph as it is written, and expects the interpreter's values. Returns the number of steps in each call.
std::vector<int> runAndListCalls(const std::string& text) {
  Graph graph = removeDeadCode(parseGraph(text));
  Random random;
  compiler::InputValues named;
  std::vector<popef::io::Bytes> held;
  std::vector<const void*> inputs;
  std::vector<const void*> constants;
  for (compiler::Node& node : graph.nodes) {
    constants.push_back(node.constant() != nullptr ? held.emplace_back(node.constant()->evaluate()).data() : nullptr);
    if (!node.isInput()) continue;
    const Array input = randomArray(random, node.type);
    named.emplace(node.name = std::to_string(inputs.size()), input);
    inputs.push_back(held.emplace_back(input.evaluate()).data());
  }
  const std::vector<Array> expected = interpret(graph, named);
  std::vector<std::vector<float>> results(expected.size());
  std::vector<void*> outputs;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    results[index].resize(expected[index].type().count());
    outputs.push_back(results[index].data());
  }

  compiler::ConstantPool pool;
  const Program program = compiler::cpu::schedule(graph, pool);
  cpu::Executor(program, constants, {}).run({program.model(0), inputs, outputs});
  for (std::size_t index = 0; index < expected.size(); ++index)
    EXPECT_TRUE(isClose(fromRawBytes(expected[index].type(), outputs[index]), expected[index], 1e-4, 1e-5)) << text;

  const cpu::Analysis analysis(program);
  cpu::SizedProgram sized(analysis, {});
  const cpu::Plan plan = planAlone(sized, program.model(0));
  std::vector<int> lengths(plan.calls.size());
  std::ranges::transform(plan.calls, lengths.begin(), [](const cpu::Call& call) { return call.work->stages.size(); });
  return lengths;
}

constexpr std::string_view kPointwise = "size=[1,1] strides=[1,1] dilations=[1,1] pad_before=[0,0] pad_after=[0,0]";

TEST(Plan, ALineOfStepsNeedsTwoBuffersAndAReshapeNone) {
  compiler::ConstantPool constants;
  const Graph graph = parseGraph(R"(
    %x = input : float32[16,16]
    %a = exp(%x)
    %flat = reshape(%a) shape=[256]
    %b = exp(%flat)
    %c = exp(%b)
    output %c)");
  const Program program = compiler::cpu::schedule(graph, constants);
  EXPECT_EQ(cpu::arenaBytesOf(program), 2 * 1024);
  EXPECT_EQ(program.steps.size(), 3);
  EXPECT_THAT(cpu::Analysis(program).steps.of, ElementsAre(0, 1, 2));
}

TEST(Plan, KeepsEachValueUntilItsLastReader) {
  Random random;
  for (int trial = 0; trial < 100; ++trial) {
    std::string text = "%0 = input : float32[16]\n";
    for (int node = 1; node < 30; ++node) {
      const Shape from = random.sizes(2, std::max(0, node - 6), node - 1);
      text += random.flip() ? formatted("%{} = add(%{}, %{})\n", node, from[0], from[1])
                            : formatted("%{} = reshape(%{}) shape=[16]\n", node, from[0]);
      if (node == 29 || random.between(0, 9) == 0) text += formatted("output %{}\n", node);
    }
    runAndListCalls(text);
  }
}

TEST(Plan, ChainsLargeImagesUnlessOneIsNeededElsewhere) {
  const std::string text = formatted(R"(
    %x = input : float32[1,200,180,1]
    %up = constant : float32[1,1,1,4]
    %down = constant : float32[1,1,4,1]
    %wide = convolution(%x, %up) {0}
    %flat = reshape(%wide) shape=[144000]
    %pooled = pool(%wide) size=[3,3] strides=[1,1] dilations=[1,1] pad_before=[1,1] pad_after=[1,1]
    %y = convolution(%pooled, %down, %x) residual=true {0}
    output %y
  )",
                                     kPointwise);
  EXPECT_THAT(runAndListCalls(text), ElementsAre(3));
  EXPECT_THAT(runAndListCalls(text + "output %flat"), ElementsAre(1, 2));
}

/// An image takes 512 KiB, so two go at a time. `middle` makes %m from %b.
std::size_t callsForBatch(int batch, const std::string& middle) {
  return runAndListCalls(formatted(R"(
    %x = input : float32[{0},2,256,256]
    %scale = input : float32[{0},1,1,1]
    %w = constant : float32[1,1,2,2]
    %t = copy(%x) shape=[{0},256,256,2] strides=[131072,256,1,65536]
    %a = convolution(%t, %w) {1}
    %b = convolution(%a, %w) {1}
    {2}
    %c = convolution(%m, %w, %t) residual=true {1}
    %y = convolution(%c, %w) {1}
    output %y
    output %a)",
                                   batch, kPointwise, middle))
      .size();
}

// The last two convolutions are one call, as a chain.
TEST(Plan, TakesLargeImagesAFewAtATime) {
  EXPECT_EQ(callsForBatch(2, "%m = multiply(%b, %scale)"), 5);
  EXPECT_EQ(callsForBatch(5, "%m = multiply(%b, %scale)"), 3 * 5);
  EXPECT_EQ(callsForBatch(4, "%r = reduce(%b) reduction=max axis=1 axis_count=2\n%m = subtract(%b, %r)"), 2 * 6);
  EXPECT_EQ(callsForBatch(4, "%r = reshape(%b) shape=[4,131072]\n%e = exp(%r)\n%m = reshape(%e) shape=[4,256,256,2]"),
            2 * 5);
}

TEST(Plan, TakesABatchWholeWhereItsImagesMix) {
  EXPECT_EQ(callsForBatch(4, "%r = reduce(%b) reduction=max\n%m = subtract(%b, %r)"), 6);
  EXPECT_EQ(callsForBatch(4, "%m = copy(%b) shape=[4,256,256,2] strides=[-131072,512,2,1] offset=393216"), 5);
  EXPECT_EQ(callsForBatch(4, "%r = reshape(%b) shape=[2,262144]\n%e = exp(%r)\n%m = reshape(%e) shape=[4,256,256,2]"),
            5);
}

TEST(Plan, RequestsShareEachProductWithWeightsAndNothingElse) {
  const auto executable = Compiler::compile(onnxModel(R"(
    g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      a = MatMul(x, w)
      b = Sin(a)
      c = MatMul(b, w)
      y = Sin(c)
    })"),
                                            {});
  const Program program = device::link(executable->getPopefModel()).program;
  const cpu::Analysis analysis(program);
  EXPECT_THAT(analysis.steps.of, ElementsAre(0, 1, 0, 1));
  cpu::SizedProgram three(analysis, {program.sizes.run(std::array{Shape{3, 2}})});
  cpu::SizedProgram five(analysis, {program.sizes.run(std::array{Shape{5, 2}})});
  const cpu::Plan plan = cpu::planTogether(std::array{&three, &five, &three});
  Shape rows;
  for (const cpu::Call& call : plan.calls) rows.push_back(call.work->stages[0].operands[0].dim(0));
  EXPECT_THAT(rows, ElementsAre(11, 3, 5, 3, 11, 3, 5, 3));
}

}  // namespace
}  // namespace poprt::test
