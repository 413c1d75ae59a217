// Uses every name of PopRT's C++ API, and checks the defaults that it documents.
#include <iostream>
#include <limits>
#include <sstream>
#include <type_traits>

#include "poprt/compiler/compiler.hpp"
#include "poprt/runtime/device_manager.hpp"
#include "poprt/runtime/lightrunner.hpp"
#include "poprt/runtime/model_fusion_runner.hpp"
#include "poprt/runtime/model_runner.hpp"
#include "poprt/runtime/pack_runner.hpp"

namespace {

using namespace poprt::runtime;        // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using poprt::Executable;
using poprt::compiler::Compiler;
using poprt::compiler::CompilerOptions;

#define CHECK(condition) ((condition) ? void() : throw std::logic_error("failed: " #condition))

template <typename... Types>
constexpr bool kMoveOnly = ((std::is_move_constructible_v<Types> && !std::is_copy_constructible_v<Types> &&
                             !std::is_copy_assignable_v<Types>) &&
                            ...);
static_assert(kMoveOnly<Executable, ModelRunner, PackRunner, Device, DeviceManager>);
static_assert(std::is_move_assignable_v<Executable> && std::is_move_assignable_v<ModelRunner> &&
              std::is_move_assignable_v<PackRunner> && std::is_move_assignable_v<Device>);
static_assert(!std::is_default_constructible_v<Executable> && !std::is_move_assignable_v<DeviceManager>);
static_assert(std::is_base_of_v<BaseRunner, LightRunner> && std::is_base_of_v<ModelRunner, ModelFusionRunner>);
static_assert(std::has_virtual_destructor_v<BaseRunner> && std::is_same_v<InputDesc, OutputDesc>);
static_assert(static_cast<int>(RunnerType::ModelRunner) == 0 &&
              RunnerType::PackRunner != RunnerType::ModelFusionRunner);

void checkCompilerDefaults() {
  const CompilerOptions o;
  CHECK(o.numIpus == 1 && o.ipuVersion.empty() && o.batchesPerStep == 1 && o.partialsType == "half");
  CHECK(o.availableMemoryProportion == 0.6F && o.numIOTiles == 0 && !o.enableModelFusion);
  CHECK(o.enablePrefetchDatastreams && o.streamBufferingDepth == 1 && !o.enablePadConvChannel);
  CHECK(!o.serializeIr && o.serializedIrDest.empty() && o.enableGatherSimplifier && o.engineOptions.empty());
  CHECK(o.showCompilationProgressBar && !o.compilationProgressLogger && o.customPatterns.empty());
  CHECK(o.customTransformApplierSettings.empty() && o.opaqueBlobs.empty() && !o.use128BitConvUnitLoad);
  CHECK(o.enableMultiStageReduce && !o.enableFastReduce && o.enableOutlining && !o.groupHostSync);
  CHECK(!o.rearrangeStreamsOnHost && o.rearrangeAnchorsOnHost && o.outlineThreshold == 1);
  CHECK(!o.enableNonStableSoftmax && !o.enablePipelining && !o.enableEngineCaching && o.cachePath.empty());
  CHECK(o.constantWeights && o.subgraphCopyingStrategy == 0 && o.virtualGraphMode == "off");
  CHECK(o.virtualGraphSplitRatios.empty() && o.timeLimitScheduler == 1e9 && o.swapLimitScheduler == 1'000'000'000);
  CHECK(o.transitiveClosureOptimizationThreshold == 100000 && !o.createHostTransferableTensorWithOffset);
  CHECK(!o.enableEfficientOverlapIOTopoCons);
}

void checkRuntimeDefaults() {
  const RuntimeConfig r;
  constexpr auto kNever = std::chrono::nanoseconds::max();
  CHECK(r.runnerType == RunnerType::ModelRunner && r.threadSafe && r.timeoutNS == 10ms && r.validateIOParams);
  CHECK(r.deviceWaitConfig.timeoutSec == 1s && r.deviceWaitConfig.sleepTimeSec == 6s);
  CHECK(r.batchingDim == std::numeric_limits<uint32_t>::max() && r.checkPackageHash && r.ringBufferSizeMultiplier == 2);
  CHECK(!r.autoReset && !r.flushOnWaitingOutputs && r.batchSizeTimeoutNS == kNever &&
        r.dataParallelTimeoutNS == kNever);
  CHECK(!r.isBatchSizeTimeoutEnabled && r.requestTracepointsBufferSize == 1000 && r.replicaIdToDevice.empty());
  CHECK(r.flushByName.first.empty() && DeviceWaitConfig(2, 3).sleepTimeSec == 3s);

  PackRunnerConfig p;
  CHECK(p.runnerType == RunnerType::PackRunner && p.deviceWaitConfig.timeoutSec == 1s && p.timeoutInMicroSeconds == 0);
  CHECK(p.compileBatchSize == -1 && p.maxValidNum == 0 && p.dynamicInputName.empty() && p.unpackInfoInputName.empty());
  CHECK(p.maskName.empty() && p.dynamicGroup.empty() && p.algo == PackAlgorithm::NextFit && !p.disableDataAcrossRows);
  CHECK(!p.enablePaddingRemove && p.delimiterNum == 0 && p.enablePrefetchDatastreams);
  p = PackRunnerConfig(1, 2, "ids", "info");
  p.enablePaddingRemovePattern("mask", {"ids"});
  p.enableSingleRowMode("mask", "info", 1);
  CHECK(p.enablePaddingRemove && p.disableDataAcrossRows && p.delimiterNum == 1);
}

std::shared_ptr<Executable> compileEveryWay(const std::string& model) {
  CompilerOptions options;
  options.batchSize = 1;
  const auto stream = std::make_shared<std::stringstream>();
  Compiler::compileAndExport(model, {}, *stream, options);
  Compiler::compileAndExport(model, {"probabilities"}, "api.popef", options);
  CHECK(Compiler::compileAndGetSummaryReport(model, {}, options, false).find("simulated") != std::string::npos);

  Executable read(stream, 0);
  read.appendOpaqueBlobs(std::map<std::string, std::string>{{"a", "1"}});
  read.appendOpaqueBlobs(std::pair<std::string, std::string>("b", "2"));
  CHECK(read.getOpaqueBlobs().size() == 2);
  const std::shared_ptr<popef::Model> archive = Executable(std::vector<std::string>{"api.popef"}).getPopefModel();
  CHECK(Executable(archive).getPopefModel()->name() == Executable("api.popef").getPopefModel()->name());
  return Compiler::compile(model, {}, options);
}

void serve(BaseRunner& runner) {
  const InputDesc input = runner.getExecuteInputs().at(0);
  const OutputDesc output = runner.getExecuteOutputs().at(0);
  const DataDesc image("image", 256, input.shape, popef::DataType::F32);
  CHECK(input.name == image.name && input.sizeInBytes == image.sizeInBytes && input.dataType == image.dataType);
  CHECK(!input.popefContainsTensorData && !TensorMemory().data &&
        TensorMemoryView().data == ConstTensorMemoryView().data);

  TensorMemory pixels(input.sizeInBytes);
  TensorMemory result(output.sizeInBytes);
  CHECK(pixels.getConstView().data == std::as_const(pixels).getView().data && pixels.dataSizeBytes == 256);
  InputMemoryView inputs{{input.name, ConstTensorMemoryView(pixels.getView())}};
  OutputMemoryView outputs{{output.name, TensorMemoryView(result.data.get(), result.dataSizeBytes)}};
  runner.execute(inputs, outputs);
  const OutputFutureMemoryView futures = runner.executeAsync(inputs, outputs);
  CHECK(futures.at(output.name).get().dataSizeBytes == ConstTensorMemoryView(nullptr, 40).dataSizeBytes);
  CHECK(*static_cast<float*>(result.data.get()) > 0);
}

void serveEveryWay(const std::shared_ptr<Executable>& executable) {
  DeviceManager manager;
  CHECK(manager.getNumDevices() == 16 && manager.ipuHardwareVersion() == manager.getDevice(2)->ipuVersion());
  const std::shared_ptr<model_runtime::Device> device = manager.getSpecificDevice(3)->device();
  RuntimeConfig config;
  config.replicaIdToDevice = ReplicaIdToDevice{{0, std::make_shared<Device>(device)}};
  ModelRunner fromExecutable(executable, config);
  ModelRunner fromFile("api.popef");
  serve(fromExecutable);
  serve(fromFile);
}

/// The model negates [rows, tokens].
void servePacks(const std::string& model) {
  CompilerOptions options;
  options.pack = true;
  options.inputShapes = {{"x", {2, 8}}};
  Compiler::compileAndExport(model, {}, "pack.popef", options);
  PackRunner fromFile("pack.popef", PackRunnerConfig());
  PackRunner fromExecutable(std::make_shared<Executable>("pack.popef"), PackRunnerConfig());
  for (PackRunner* runner : {&fromFile, &fromExecutable}) {
    float tokens[3] = {1, 2, 3};
    InputMemoryView inputs{{runner->getExecuteInputs().at(0).name, {tokens, sizeof(tokens)}}};
    OutputMemoryView outputs{{runner->getExecuteOutputs().at(0).name, {tokens, sizeof(tokens)}}};
    runner->execute(inputs, outputs);
    CHECK(tokens[2] == -3);
    runner->executeAsync(inputs, outputs).at("y").get();
    CHECK(tokens[2] == 3);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CHECK(argc == 3);
  checkCompilerDefaults();
  checkRuntimeDefaults();
  serveEveryWay(compileEveryWay(argv[1]));
  servePacks(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
