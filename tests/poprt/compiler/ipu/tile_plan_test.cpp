// Plans are checked by running them: the tile machine must give the values and the cycles that were promised.
#include "runtime/program/tile_plan.hpp"

#include "poprt/compiler/driver/pipeline.hpp"
#include "poprt/compiler/ipu/step_order.hpp"
#include "poprt/compiler/ipu/take_apart.hpp"
#include "poprt/compiler/ipu/tile_planner.hpp"
#include "poprt/report/report.hpp"
#include "runtime/device/linked_program.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/models.hpp"
#include "tests/support/trials.hpp"

namespace poprt::test {
namespace {

/// A graph in text form, planned for the tiles.
class Planned {
 public:
  explicit Planned(const std::string& text, const CompilerOptions& options = {}) : graph(parseGraph(text)) {
    const auto archive = std::make_shared<std::stringstream>();
    compiler::driver::OptimisedModel model{{graph}};
    model.graphs[0].name = "g";
    writeArchive(compiler::driver::runBackEnds(model, {.options = options}), options, *archive, [](double) {});
    linked_ = device::link(Executable(archive).getPopefModel());
    plan = std::make_shared<TilePlan>(*linked_.program.tilePlan);
    linked_.program.tilePlan = plan;
  }

  report::Report report() const { return report::makeReport("", linked_.program); }

  /// Runs the plan as it is now, and compares it with the graph's kernels on whole tensors.
  void expectSameValuesAndCycles(double tolerance = 1e-4,
                                 const simulator::Executor::Interceptor& interceptor = {}) const {
    Random random;  // As `interpret` seeds its inputs.
    std::vector<popef::io::Bytes> inputs;
    std::vector<const void*> inputData;
    for (const compiler::Node& node : graph.nodes) {
      if (node.isInput()) inputData.push_back(inputs.emplace_back(randomArray(random, node.type).evaluate()).data());
    }
    std::vector<Array> outputs;
    std::vector<void*> outputData;
    for (const compiler::Output& output : graph.outputs) {
      const TensorType& type = graph[output.value].type;
      const auto memory = popef::io::allocate(type.bytes());
      outputs.emplace_back(type, popef::io::Bytes(memory, type.bytes()));
      outputData.push_back(memory.get());
    }
    simulator::Executor executor(*plan, device::plainConstantsOf(*linked_.model), interceptor);
    EXPECT_EQ(executor.run({plan->program.model(0), inputData, outputData}), report().cycles.total());
    for (std::size_t index = 0; const Array& expected : interpret(graph)) {
      EXPECT_TRUE(isClose(outputs[index++], expected, tolerance, tolerance));
    }
  }

  const Graph graph;
  std::shared_ptr<TilePlan> plan;

 private:
  device::LinkedProgram linked_;
};

std::string randomStep(Random& random, const std::string& type) {
  const auto size = [&](int64_t most) { return random.between(1, most); };
  const int64_t a = size(3);
  const int64_t b = size(40);
  const int64_t c = size(70);
  const int64_t d = size(40);
  const std::string x = formatted("%x = input : {}[{},{},{}]\n", type, a, b, c);
  const auto other = [&](const Shape& shape) {
    return formatted("%w = {} : {}{}\n", random.pick({"input", "constant"}), type, toString(shape));
  };
  const auto window = [&](int64_t rows, int64_t columns) {
    return formatted("size=[{},{}] strides={} dilations={} pad_before={} pad_after=[{},{}]", rows, columns,
                     toString(random.sizes(2, 1, 3)), toString(random.sizes(2, 1, 2)), toString(random.sizes(2, 0, 2)),
                     random.between(0, 2), random.between(0, 2));
  };
  switch (random.between(0, 11)) {
    case 0:
      return x + other({c, d}) + formatted("%b = constant : {}[{}]\n%y = matmul(%x, %w, %b) bias=true low=0", type, d);
    case 1: return x + other({size(2), 1, c, d}) + "%y = matmul(%x, %w)";
    case 2: {
      const auto [groups, channels, outputs] =
          random.pick<std::array<int64_t, 3>>({{1, c, d}, {3, size(20), size(20)}, {c, 1, 1}});
      const Shape taps = random.sizes(2, 1, 3);
      return formatted("%x = input : {}[{},{},{},{}]\n", type, a, 4 + size(6), 4 + size(6), groups * channels) +
             other({taps[0], taps[1], channels, groups * outputs}) +
             formatted("%b = constant : {}[{}]\n%y = convolution(%x, %w, %b) bias=true groups={} {}", type,
                       groups * outputs, groups, window(taps[0], taps[1]));
    }
    case 3: return formatted("%x = input : {}[{},9,11,{}]\n%y = pool(%x) {}", type, a, c, window(size(3), size(3)));
    case 4: return x + other({random.pick<int64_t>({1, b}), random.pick<int64_t>({1, c})}) + "%y = multiply(%x, %w)";
    case 5:
      return x + formatted("%y = copy(%x) shape=[{},{},{},2] strides=[-1,{},{},0] offset={}", c, a, b, b * c, c, c - 1);
    case 6: return x + other({a, d, c}) + "%y = concat(%w, %x, %w) axis=1";
    case 7:
      return x + other({}) + formatted("%y = pad(%x, %w) before={} after=[0,1,9]", toString(random.sizes(3, 0, 9)));
    case 8: return other({a, 10 + 40 * b, c}) + formatted("%i = input : int64[{}]\n%y = gather(%w, %i) axis=1", d);
    case 9:
      return x + formatted("%y = reduce(%x) reduction={} axis={} axis_count=2",
                           random.pick({"sum", "mean", "max", "arg_min"}), size(2) - 1);
    case 10: return x + formatted("%y = cumulative_sum(%x) axis={}", size(2) - 1);
    default: return x + other({c}) + "%n = layer_norm(%x, %w, %w) epsilon=0.1\n%y = softmax(%n)";
  }
}

CompilerOptions randomOptions(Random& random) {
  return {.ipuVersion = random.pick({"ipu2", "ipu21"}),
          .partialsType = random.pick({"half", "float"}),
          .availableMemoryProportion = random.pick({0.0F, 0.002F, 0.6F}),
          .numIOTiles = random.pick({0, 0, 32}),
          .enablePadConvChannel = random.flip(),
          .enableMultiStageReduce = random.flip(),
          .groupHostSync = random.flip(),
          .rearrangeStreamsOnHost = random.flip(),
          .rearrangeAnchorsOnHost = random.flip(),
          .createHostTransferableTensorWithOffset = random.flip()};
}

TEST(TilePlan, RandomStepsRunAsPlanned) {
  for (int seed = 0; seed < trialsOf(150) && !HasFailure(); ++seed) {
    Random random(seed);
    const bool half = random.between(0, 3) == 0;
    const std::string text = randomStep(random, half ? "float16" : "float32") + "\noutput %y";
    SCOPED_TRACE(formatted("seed {}:\n{}", seed, text));
    Planned(text, randomOptions(random)).expectSameValuesAndCycles(half ? 5e-2 : 1e-4);
  }
}

// The planner would choose few of these splits, and each must be a correct program all the same.
TEST(TilePlan, AnySplitGivesTheSameValues) {
  for (int seed = 0; seed < trialsOf(150) && !HasFailure(); ++seed) {
    Random random(seed);
    const std::string text = randomStep(random, "float32") + "\noutput %y";
    SCOPED_TRACE(formatted("seed {}:\n{}", seed, text));
    const Planned planned(text, {.rearrangeStreamsOnHost = true});
    TilePlan& plan = *planned.plan;
    const simulator::Chip chip(plan);
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const TilingRule rule =
          tilingOf(plan.program.steps[index].primitive, plan.program.operandTypes(plan.program.steps[index]));
      auto& [perTile, perPass, looksUp] = plan.steps[index].split;
      looksUp = false;
      for (int loop = 0; loop < std::ssize(rule.loops); ++loop) {
        const bool depth = loop == rule.depthLoop();
        perTile[loop] =
            ceilDiv(rule.loops[loop].extent, depth ? random.pick({1, 3, 20}) : random.between(loop < 3 ? 1 : 2, 2));
        perPass[loop] = depth ? perTile[loop] : ceilDiv(perTile[loop], random.pick({1, 1, 2}));
      }
      plan.steps[index].scratchOffset = plan.program.arenaBytes;
      plan.steps[index].cycles = {};
    }
    const simulator::MemoryMap memory(chip, plan);
    if (!memory.fits()) continue;
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      simulator::Expander(chip, plan, memory).expand(index, [&](const auto& next) {
        plan.steps[index].cycles += cyclesOf(chip, next);
      });
    }
    planned.expectSameValuesAndCycles();
  }
}

TEST(TilePlan, TakesApartWhatOneTileCannotHold) {
  for (const std::string step :
       {"softmax(%x)", "layer_norm(%x, %w, %w) epsilon=0.1", "reduce(%x) reduction=mean axis=1"}) {
    Planned("%x = input : float32[1,200000]\n%w = constant : float32[200000]\n%y = " + step + "\noutput %y")
        .expectSameValuesAndCycles();
  }
  Planned(R"(
    %q = input : float32[2,9,3,8]
    %mask = input : float32[2,1,1,9]
    %y = attention(%q, %q, %q, %mask) scale=0.3 nan_to_zero=true
    output %y)")
      .expectSameValuesAndCycles();
}

TEST(TilePlan, JoinsVeryManyTensorsInRounds) {
  std::string text;
  std::string operands = "%x";
  for (int part = 0; part < 1100; ++part) {
    text += formatted("%c{} = constant : float32[2,{}]\n", part, 1 + part % 3);
    operands += formatted(", %{}", part % 7 == 0 ? "x" : formatted("c{}", part));
  }
  Planned(text + "%x = input : float32[2,5]\n%y = concat(" + operands + ") axis=1\noutput %y")
      .expectSameValuesAndCycles();
}

constexpr const char* kLayersGraph = R"(
  %x = input : float32[64,256]
  %w = constant : float32[256,256]
  %a = matmul(%x, %w)
  %b = matmul(%a, %w)
  %y = subtract(%a, %b)
  output %y)";

TEST(TileMachine, CatchesADroppedTransfer) {
  const Planned planned(kLayersGraph);
  int exchanges = 0;
  planned.expectSameValuesAndCycles(1e-4, [&](const simulator::TileInstruction& next) {
    exchanges += std::holds_alternative<simulator::Exchange>(next) ? 1 : 0;
  });
  ASSERT_GT(exchanges, 6);
  for (int victim = 0; victim < exchanges; ++victim) {
    int seen = 0;
    const auto dropOne = [&](simulator::TileInstruction& next) {
      auto* exchange = std::get_if<simulator::Exchange>(&next);
      if (exchange != nullptr && seen++ == victim) exchange->messages.pop_back();
    };
    EXPECT_ERROR(planned.expectSameValuesAndCycles(1e-4, dropOne), "never sent") << victim;
  }
}

TEST(TileMachine, CatchesOverlappingBuffers) {
  const Planned tensors(kLayersGraph);
  Program& program = tensors.plan->program;
  program.tensors[program.steps[2].result].offset = program.tensors[program.steps[1].result].offset;
  EXPECT_ERROR(tensors.expectSameValuesAndCycles(), "overwritten");

  const Planned scratch(kLayersGraph);
  scratch.plan->steps[2].scratchOffset = 0;
  EXPECT_ERROR(scratch.expectSameValuesAndCycles(), "overwritten");
}

TEST(TilePlan, ATensorInAnothersMemoryMustLieOnTheChipToo) {
  const Planned planned(kLayersGraph);
  planned.plan->program.tensors.push_back({{DataType::F32, {4}}});
  planned.plan->mappings.push_back({.firstTile = 5000, .perTile = 1});
  planned.plan->owners.push_back(0);
  EXPECT_ERROR(planned.report(), "more tiles than there are");
}

TEST(TilePlan, ComesFromTheGraphBeforeTheCpusTricks) {
  compiler::ConstantPool alone;
  Program withoutCpu;
  compiler::ipu::SearchLimits limits{CompilerOptions().timeLimitScheduler, CompilerOptions().swapLimitScheduler};
  const Graph graph =
      compiler::ipu::orderForMemory(compiler::ipu::takeApartForTiles(parseGraph(kLayersGraph), true), limits);
  withoutCpu.tilePlan = std::make_shared<TilePlan>(compiler::ipu::planTiles({graph}, {}, alone));
  EXPECT_EQ(toJson(report::makeReport("", withoutCpu)), toJson(Planned(kLayersGraph).report()));
}

TEST(TilePlan, AModelThatIsTooLargeFailsAsOnHardware) {
  const std::string model =
      onnxModel("g (float[250,1000,1000] x) => (float[1,1,1] y) { [wide] e = Exp(x)\n y = ReduceMax(e) }");
  EXPECT_THAT(errorFrom<Error>([&] { Compiler::compile(model, {}, {.ipuVersion = "ipu21"}); }),
              AllOf(testing::ContainsRegex("^Out of memory on tile [0-9]+: [0-9]+ bytes"), HasSubstr("'wide'"),
                    HasSubstr("--ipu_version cpu")));
  EXPECT_ERROR(Compiler::compile(model, {}, {.numIOTiles = 32}), "Out of memory on tile");
  EXPECT_ERROR(Compiler::compile(model, {}, {.virtualGraphMode = "auto"}), "Out of memory on tile");
  EXPECT_NO_THROW(Compiler::compile(model, {}, {.ipuVersion = "cpu"}));
  const CompilerOptions allowed{.engineOptions = {{"debug.allowOutOfMemory", "true"}}};
  EXPECT_THAT(Compiler::compileAndGetSummaryReport(model, {}, allowed), testing::ContainsRegex("Fits +NO"));
  EXPECT_ERROR(runnerOn("tiles", Compiler::compile(model, {}, allowed)), "Out of memory on tile");
}

TEST(Simulator, IsChosenByName) {
  const auto executable =
      Compiler::compile(onnxModel("g (float x) => (float y) { y = Neg(x) }"), {}, {.ipuVersion = "cpu"});
  EXPECT_ERROR(runnerOn("tiles", executable), "no tile plan");
  EXPECT_ERROR(runnerOn("slow", executable), "must be fast or tiles");
}

constexpr const char* kDeepProduct = R"(
  %x = input : float16[64,16384]
  %w = input : float16[16384,64]
  %y = matmul(%x, %w)
  output %y)";

TEST(PlanOptions, SteerProducts) {
  const report::Report plain = Planned(kDeepProduct).report();
  const auto with = [](const CompilerOptions& options) { return Planned(kDeepProduct, options).report(); };
  EXPECT_GT(with({.partialsType = "float"}).cycles.total(), plain.cycles.total());
  EXPECT_LT(with({.use128BitConvUnitLoad = true}).cycles.total(), plain.cycles.total());
  EXPECT_LT(with({.enableFastReduce = true}).cycles.total(), plain.cycles.total());
  EXPECT_LT(with({.enableMultiStageReduce = false}).cycles.total(), plain.cycles.total());
  EXPECT_GT(with({.enableMultiStageReduce = false}).codeBytes, plain.codeBytes);
  EXPECT_GT(with({.ipuVersion = "ipu2"}).time.compute, plain.time.compute);

  const std::string large = "%x = input : float32[1024,1024]\n%y = matmul(%x, %x)\noutput %y";
  const report::StepReport roomy = Planned(large).report().steps.at(0);
  const report::StepReport tight = Planned(large, {.availableMemoryProportion = 0.02F}).report().steps.at(0);
  EXPECT_GT(roomy.scratchBytes, 0.02 * 624 * 1024);
  EXPECT_LE(tight.scratchBytes, 0.02 * 624 * 1024);
  EXPECT_GT(tight.passes, 1);
  EXPECT_GT(tight.cycles.total(), roomy.cycles.total());

  const std::string image = R"(
    %x = input : float16[1,16,16,3]
    %w = constant : float16[3,3,3,16]
    %y = convolution(%x, %w) size=[3,3] strides=[1,1] dilations=[1,1] pad_before=[0,0] pad_after=[0,0]
    output %y)";
  EXPECT_EQ(Planned(image, {.enablePadConvChannel = true}).report().steps.at(0).result, "float16[1,16,16,4]");
}

TEST(PlanOptions, SteerHostTransfers) {
  const std::string text = R"(
    %a = input : float32[512,512]
    %late = input : float32[512,512]
    %b = matmul(%a, %a)
    %c = matmul(%b, %b)
    %y = add(%c, %late)
    output %y)";
  const report::Report plain = Planned(text).report();
  const auto with = [&](const CompilerOptions& options) { return Planned(text, options).report(); };
  EXPECT_LT(with({.batchesPerStep = 8}).time.launch, plain.time.launch);
  EXPECT_GT(with({.enablePrefetchDatastreams = false}).time.input, plain.time.input);
  EXPECT_LT(with({.streamBufferingDepth = 2}).time.input, plain.time.input);
  EXPECT_LT(with({.groupHostSync = true}).time.input, plain.time.input);
  EXPECT_GT(with({.groupHostSync = true}).steps[0].memory.activations, plain.steps[0].memory.activations);
  EXPECT_GT(with({.rearrangeStreamsOnHost = true}).time.input, plain.time.input);
  EXPECT_EQ(with({.rearrangeStreamsOnHost = true}).time.staging, 0);
  EXPECT_LT(with({.rearrangeAnchorsOnHost = false}).time.output, plain.time.output);
  EXPECT_GT(with({.rearrangeAnchorsOnHost = false}).time.staging, plain.time.staging);

  const report::Report overlapped = with({.numIOTiles = 32});
  EXPECT_LT(overlapped.time.total, overlapped.time.launch + overlapped.time.staging + overlapped.time.compute +
                                       overlapped.time.input + overlapped.time.output);
  EXPECT_GE(overlapped.tileBytes.back(), 3 * 512 * 512 * 4 / 32);
}

TEST(PlanOptions, AnOffsetKeepsSmallInputsOffTileZero) {
  std::string text;
  for (int input = 0; input < 200; ++input) text += formatted("%{0} = input : float32[8]\noutput %{0}\n", input);
  CompilerOptions options{.groupHostSync = true, .rearrangeStreamsOnHost = true};
  const int64_t piledUp = Planned(text, options).report().maxTileBytes();
  options.createHostTransferableTensorWithOffset = true;
  const Planned staggered(text, options);
  EXPECT_LT(staggered.report().maxTileBytes(), piledUp - int64_t{190} * 64);
  staggered.expectSameValuesAndCycles();
}

}  // namespace
}  // namespace poprt::test
