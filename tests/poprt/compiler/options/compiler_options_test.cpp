// Goes through every field. Which way each moves its figure is tested beside the code that it steers.
#include <set>

#include "poprt/compiler/options/option_fields.hpp"
#include "poprt/compiler/rewrites.hpp"
#include "poprt/logging.hpp"
#include "tests/support/plans.hpp"

namespace poprt::test {
namespace {

const std::string kNegation = onnxModel("g (float[2] x) => (float[2] y) { y = Neg(x) }");
const std::string kOpen = onnxModel("g (float[n,2] x, float[2] b) => (float[n,2] y) { y = Add(x, b) }");
const std::string kDeep =
    onnxModel("g (float16[64,16384] x, float16[16384,64] w) => (float16[?,?] y) { y = MatMul(x, w) }");
const std::string kImage =
    onnxModel("g (float16[1,3,8,8] x, float16[4,3,3,3] w) => (float16[?,?,?,?] y) { y = Conv(x, w) }");
const std::string kText = onnxModel("g (float[b,n,2] x, float[b,n] keep) => (float[b,n,2] y) { y = Neg(x) }");
const std::string kLayers = onnxModel(R"(
  g (float[64,2] x, float[64,2] b) => (float[64] y) <float[2,2] w = {1, 2, 3, 4}, int64 second = {1}> {
    first = MatMul(x, w)
    s = Softmax(first)
    sum = Add(s, b)
    last = MatMul(sum, w)
    y = Gather<axis = 1>(last, second)
  })");

/// All that a user can see of a compilation, apart from the options that the archive repeats.
std::string observe(const std::string& model, CompilerOptions options) {
  const Folder folder;
  std::string seen;
  options.cachePath = folder / (options.cachePath.empty() ? "default" : options.cachePath);
  if (options.serializeIr) options.serializedIrDest = folder / options.serializedIrDest;
  if (options.compilationProgressLogger) options.compilationProgressLogger = [&](int, int) { seen += '.'; };
  logging::setSink([&](logging::Level, const std::string& message) { seen += message; });
  const auto executable = Compiler::compile(model, {}, options);
  logging::setSink(nullptr);

  const popef::Model& archive = *executable->getPopefModel();
  for (const popef::Anchor& anchor : archive.metadata.anchors()) seen += anchor.name() + toString(anchor.tensorInfo());
  if (const auto& pack = archive.metadata.pack()) seen += formatted("{} {}", pack->maxRequests, pack->maskName);
  for (const popef::TensorReader& tensor : archive.tensors)
    seen.append(static_cast<const char*>(tensor.data()), tensor.size());
  for (const auto& [name, contents] : executable->getOpaqueBlobs()) seen += name;
  for (const std::string& name : folder.names()) seen += name;
  return seen + toJson(reportOf(executable));
}

class EveryOption : public testing::Test {
 protected:
  template <typename T>
  void changes(T CompilerOptions::* member, const std::type_identity_t<T>& value, const std::string& model,
               const CompilerOptions& base = {}, bool expected = true) {
    std::string name = "a field that holds shapes, tensors or a callback";
    compiler::forEachOptionField([&]<typename U>(const compiler::OptionField& field, U CompilerOptions::* other) {
      if constexpr (std::is_same_v<T, U>) {
        if (other == member) visited.insert(name = field.name);
      }
    });
    CompilerOptions changed = base;
    changed.*member = value;
    EXPECT_EQ(observe(model, changed) != observe(model, base), expected) << name;
  }

  std::set<std::string> visited;
};

TEST_F(EveryOption, HasItsEffectOrIsKnownToHaveNone) {
  using O = CompilerOptions;
  const O sharded{.numIpus = 2, .batchesPerStep = 2, .virtualGraphMode = "auto"};
  const O manual{.numIpus = 2, .virtualGraphMode = "manual", .shardingCuts = {{"first"}}};
  changes(&O::numIpus, 3, kLayers, sharded);
  changes(&O::virtualGraphSplitRatios, {0.1F, 0.9F}, kLayers, sharded);
  changes(&O::enablePipelining, true, kLayers, sharded);
  changes(&O::shardingCuts, {{"last"}}, kLayers, manual);
  changes(&O::virtualGraphMode, "auto", kLayers, {}, false);  // One IPU takes it all.
  EXPECT_NE(observe(kLayers, {.numIpus = 2, .virtualGraphMode = "auto"}), observe(kLayers, manual));

  changes(&O::ipuVersion, "ipu2", kNegation);
  changes(&O::partialsType, "float", kDeep);
  changes(&O::availableMemoryProportion, 0.001F, kDeep);
  changes(&O::use128BitConvUnitLoad, true, kDeep);
  changes(&O::enableMultiStageReduce, false, kDeep);
  changes(&O::enableFastReduce, true, kDeep);
  changes(&O::enablePadConvChannel, true, kImage);

  changes(&O::batchesPerStep, 4, kLayers);
  changes(&O::numIOTiles, 32, kLayers);
  changes(&O::enablePrefetchDatastreams, false, kLayers);
  changes(&O::streamBufferingDepth, 2, kLayers);
  changes(&O::groupHostSync, true, kLayers);
  changes(&O::rearrangeStreamsOnHost, true, kLayers);
  changes(&O::rearrangeAnchorsOnHost, false, kLayers);
  changes(&O::createHostTransferableTensorWithOffset, true, kLayers);

  changes(&O::enableOutlining, false, repeatedBlocks(6));
  changes(&O::outlineThreshold, 1000, repeatedBlocks(6));
  changes(&O::subgraphCopyingStrategy, 1, repeatedBlocks(6));
  changes(&O::timeLimitScheduler, 0, wideBranches(4));
  changes(&O::swapLimitScheduler, 0, wideBranches(4));

  plugin::registerTransform(
      "Exponential", [](plugin::Graph& graph) { return std::vector{plugin::Node{"Exp", {"x"}, graph.outputs()}}; });
  changes(&O::customTransformApplierSettings, {{"Final", {"Exponential"}}}, kNegation);
  changes(&O::customPatterns, {"PadConvChannel"}, kImage);
  changes(&O::customPatterns, {"InPlace:0"}, kNegation);
  changes(&O::enableNonStableSoftmax, true, kLayers);
  changes(&O::enableGatherSimplifier, false, kLayers);
  changes(&O::constantWeights, false, kLayers);
  changes(&O::enableModelFusion, true, kLayers);

  changes(&O::enableEngineCaching, true, kNegation);
  changes(&O::cachePath, "elsewhere", kNegation, {.enableEngineCaching = true});
  changes(&O::serializedIrDest, "other.ir", kNegation, {.serializeIr = true, .serializedIrDest = "model.ir"});
  EXPECT_THAT(observe(kNegation, {.serializeIr = true, .serializedIrDest = "model.ir"}), HasSubstr("model.ir"));
  changes(&O::opaqueBlobs, {{"note", ""}}, kNegation);
  changes(&O::engineOptions, {{"debug.colour", "blue"}}, kNegation);
  changes(&O::compilationProgressLogger, [](int, int) {}, kNegation);
  changes(&O::showCompilationProgressBar, false, kNegation, {}, false);  // This is no terminal.
  changes(&O::transitiveClosureOptimizationThreshold, 0, kNegation);     // These two give only a warning.
  changes(&O::enableEfficientOverlapIOTopoCons, true, kNegation);

  const compiler::BoundInput zeros{{DataType::F32, {2}}, std::string(8, '\0')};
  changes(&O::inputShapes, {{"x", {5, 2}}}, kOpen, {.inputShapes = {{"x", {4, 2}}}});
  changes(&O::dimensions, {{"n", 5}}, kOpen, {.dimensions = {{"n", 4}}});
  changes(&O::batchSize, 5, kOpen, {.batchSize = 4});
  changes(&O::boundInputs, {{"b", zeros}}, kOpen, {.batchSize = 4});
  changes(&O::precision, "fp16", kLayers);
  changes(&O::fp16SkipOpTypes, {"Softmax"}, kLayers, {.precision = "fp16"});
  const O float8{.precision = "fp8", .fp8InputRanges = {{"*", 1}}};
  changes(&O::fp8SkipOpNames, {"first"}, kLayers, float8);
  changes(&O::fp8InputRanges, {{"*", 100}}, kLayers, float8);
  const compiler::BoundInput large{{DataType::F32, {64, 2}}, std::string(512, '\x44')};
  changes(&O::calibrationInputs, {{"x", large}, {"b", large}}, kLayers, float8);
  O packed{.dimensions = {{"b", 2}, {"n", 8}}};
  changes(&O::pack, true, kText, packed);
  packed.pack = true;
  changes(&O::packMaxValidNum, 7, kText, packed);
  changes(&O::packMaskInput, "keep", kText, packed);

  visited.insert("serializeIr");
  compiler::forEachOptionField([&](const compiler::OptionField& field, auto) {
    EXPECT_TRUE(visited.contains(std::string(field.name))) << field.name;
  });
}

TEST(CompilerOptions, OneThatIsSetToNoEffectGetsAWarning) {
  std::vector<std::string> log;
  logging::setSink([&](logging::Level, const std::string& message) { log.push_back(message); });
  Compiler::compile(kNegation, {}, {.enableFastReduce = true});
  Compiler::compile(kNegation, {}, {.ipuVersion = "cpu"});
  Compiler::compile(kNegation, {}, {.ipuVersion = "cpu", .enableFastReduce = true});
  Compiler::compileAndGetSummaryReport(kNegation, {}, {}, false);
  logging::setSink(nullptr);
  EXPECT_THAT(log,
              ElementsAre(HasSubstr("(enable_fast_reduce) has no effect"), HasSubstr("resetProfile has no effect")));
}

TEST(CompilerOptions, NonStableSoftmaxIsTheSameUntilItOverflows) {
  const auto executable = Compiler::compile(onnxModel("g (float[2,2] x) => (float[2,2] y) { y = Softmax(x) }"), {},
                                            {.enableNonStableSoftmax = true});
  for (const auto& outputs : runOnBothSimulators(executable, {floats({2, 2}, {0, std::log(3), 100, 100})})) {
    EXPECT_TRUE(isClose(outputs[0], floats({2, 2}, {0.25, 0.75, NAN, NAN})));
  }
}

TEST(CompilerOptions, InvalidValuesAreRefusedByName) {
  const auto refusal = [](const CompilerOptions& options) {
    return errorFrom<Error>([&] { Compiler::compile(kNegation, {}, options); });
  };
  EXPECT_THAT(refusal({.ipuVersion = "ipu3"}), HasSubstr("unknown target 'ipu3'"));
  EXPECT_THAT(refusal({.batchesPerStep = 0}), HasSubstr("batchesPerStep"));
  EXPECT_THAT(refusal({.partialsType = "double"}), HasSubstr("partialsType"));
  EXPECT_THAT(refusal({.availableMemoryProportion = 1.5}), HasSubstr("availableMemoryProportion"));
  EXPECT_THAT(refusal({.numIOTiles = 1472}), HasSubstr("numIOTiles"));
  EXPECT_THAT(refusal({.ipuVersion = "cpu", .numIOTiles = -1}), HasSubstr("numIOTiles"));
  EXPECT_THAT(refusal({.streamBufferingDepth = 0}), HasSubstr("streamBufferingDepth"));
  EXPECT_THAT(refusal({.engineOptions = {{"debug.allowOutOfMemory", "yes"}}}), HasSubstr("'true' or 'false'"));
  EXPECT_THAT(refusal({.fp16SkipOpTypes = {"Relu"}}), HasSubstr("needs precision fp16"));
  EXPECT_THAT(refusal({.precision = "fp16", .fp16SkipOpTypes = {"Rleu"}}),
              HasSubstr("'Rleu', which is not an ONNX operator"));
  EXPECT_THAT(refusal({.precision = "fp4"}), HasSubstr("unknown precision 'fp4'"));
  EXPECT_THAT(refusal({.numIpus = 0}), HasSubstr("numIpus"));
  EXPECT_THAT(refusal({.numIpus = 65, .virtualGraphMode = "auto"}), HasSubstr("numIpus"));
  EXPECT_THAT(refusal({.numIpus = 2}), HasSubstr("needs virtualGraphMode"));
  EXPECT_THAT(refusal({.virtualGraphMode = "phased"}), HasSubstr("not 'phased'"));
  EXPECT_THAT(refusal({.virtualGraphMode = "manual"}), HasSubstr("needs nodes with __ipu_number"));
  EXPECT_THAT(refusal({.enablePipelining = true}), HasSubstr("needs numIpus"));
  EXPECT_THAT(refusal({.virtualGraphSplitRatios = {1}}), HasSubstr("virtualGraphSplitRatios"));
  for (const std::vector<float>& ratios : {std::vector{1.0F}, {0.5F, 0.6F}, {-0.5F, 1.5F}, {NAN, 0.5F}}) {
    EXPECT_THAT(refusal({.numIpus = 2, .virtualGraphMode = "auto", .virtualGraphSplitRatios = ratios}),
                HasSubstr("virtualGraphSplitRatios"));
  }
  EXPECT_THAT(refusal({.shardingCuts = {{"y"}}}), HasSubstr("shardingCuts"));
  EXPECT_THAT(refusal({.outlineThreshold = NAN}), HasSubstr("outlineThreshold"));
  EXPECT_THAT(refusal({.subgraphCopyingStrategy = 2}), HasSubstr("subgraphCopyingStrategy"));
  EXPECT_THAT(refusal({.timeLimitScheduler = -1}), HasSubstr("timeLimitScheduler"));
  EXPECT_THAT(refusal({.swapLimitScheduler = -1}), HasSubstr("swapLimitScheduler"));
  EXPECT_THAT(refusal({.customPatterns = {"Paisley:1"}}), HasSubstr("names 'Paisley'"));
  EXPECT_THAT(refusal({.customTransformApplierSettings = {{"Fwd2", {}}}}), HasSubstr("unknown hook 'Fwd2'"));
  EXPECT_THAT(refusal({.customTransformApplierSettings = {{"Fwd0", {"Lost"}}}}), HasSubstr("names 'Lost'"));
  EXPECT_THAT(refusal({.enableEngineCaching = true, .cachePath = "/dev/null/cache"}), HasSubstr("cachePath"));
}

}  // namespace
}  // namespace poprt::test
