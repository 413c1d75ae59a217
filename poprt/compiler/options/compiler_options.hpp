#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "popef/Types.hpp"

namespace poprt::compiler {

/// A value that takes the place of a model's input. One int64 or float64 of rank 0 is a plain number: in `boundInputs`,
/// it suits any input of one element whose type holds it.
struct BoundInput {
  popef::TensorInfo info;
  std::string data;  ///< Dense, row-major and little-endian.
};

/// A node that ends a shard. It claims each node that it depends on and that no earlier cut has claimed.
struct ShardingCut {
  std::string node;
  int64_t device = 0;
  int64_t stage = -1;  ///< Of the pipeline. -1 means the device's number.
};

/// PopRT's options, with its defaults.
struct CompilerOptions {
  /// From 1 to 64. More than one needs a `virtualGraphMode`.
  int64_t numIpus = 1;

  /// "ipu21" (C600), "ipu2" (GC200), or "cpu", which has no tile plan. The empty string means "ipu21" if the model is
  /// fixed and fits one or another option needs one, and otherwise "cpu".
  std::string ipuVersion = "";

  /// Batches that share the cost of one launch. It never changes a request.
  int64_t batchesPerStep = 1;

  /// "half" or "float": the partial sums of float16 products on the tiles.
  std::string partialsType = "half";

  /// The share of a tile that one product may use for temporaries, from 0 to 1. A soft limit.
  float availableMemoryProportion = 0.6F;

  /// Tiles that hold inputs and outputs instead of computing, so that host transfers overlap compute.
  int64_t numIOTiles = 0;

  /// Makes an archive for ModelFusionRunner, even of one model. The `Fused` functions of Compiler imply it.
  bool enableModelFusion = false;

  /// The host prepares an input before the chip asks for it.
  bool enablePrefetchDatastreams = true;

  /// Batches that the host buffers, which hides its turn in each transfer.
  unsigned streamBufferingDepth = 1;

  /// Pads convolutions' input channels to whole 64-bit words on the tiles.
  bool enablePadConvChannel = false;

  /// Writes the optimised graph as text to the file `serializedIrDest`.
  bool serializeIr = false;
  std::string serializedIrDest = "";

  /// Turns a Gather with evenly spaced constant indices into a slice.
  bool enableGatherSimplifier = true;

  /// "debug.allowOutOfMemory" = "true" compiles a model that does not fit. Any other option gets a warning.
  std::map<std::string, std::string> engineOptions;

  /// Draws a bar on stderr, if that is a terminal.
  bool showCompilationProgressBar = true;

  /// Called on the compiling thread with the progress and its maximum. Without it, progress goes to the info log.
  std::function<void(int, int)> compilationProgressLogger;

  /// "Name" or "Name:1" switches a pattern on, and "Name:0" off: a plug-in's, PadConvChannel, InPlace or DynamicLookup.
  std::vector<std::string> customPatterns;
  /// The plug-ins' transforms to run at each hook: Fwd0, Fwd1, Bwd0, PreAlias, MainLoops or Final.
  std::map<std::string, std::vector<std::string>> customTransformApplierSettings;

  /// Stored in the archive, for Executable::getOpaqueBlobs.
  std::map<std::string, std::string> opaqueBlobs;

  /// Halves the time to load weights into the matrix unit.
  bool use128BitConvUnitLoad = false;

  /// Combines many partial sums in stages, for less code and more cycles.
  bool enableMultiStageReduce = true;

  /// Adds partial sums three times as fast.
  bool enableFastReduce = false;

  /// Equal steps and repeated blocks share tile code. A block pays with copies in and out.
  bool enableOutlining = true;

  /// All inputs arrive at the start and all outputs leave at the end: fewer syncs, and longer lives.
  bool groupHostSync = false;

  /// Whether the host, or else the chip, lays out the inputs.
  bool rearrangeStreamsOnHost = false;

  /// The same for the outputs.
  bool rearrangeAnchorsOnHost = true;

  /// The code of how many steps outlining must save to be worth it.
  float outlineThreshold = 1.0F;
  /// Softmax does not subtract a row's largest value. That saves cycles, and scores above 88 give NaN.
  bool enableNonStableSoftmax = false;
  /// The IPUs work on different batches at once. `batchesPerStep` must be at least the number of stages.
  bool enablePipelining = false;
  /// Keeps each archive in `cachePath`, and takes it from there when nothing has changed.
  bool enableEngineCaching = false;
  /// The empty string means "session_cache".
  std::string cachePath = "";

  /// If false, LightRunner can replace the initializers, apart from scalars and those that decide a shape.
  bool constantWeights = true;

  /// 0 copies on entering and leaving an outlined block, and 1 each tensor just in time.
  uint64_t subgraphCopyingStrategy = 0;
  /// "off"; "manual", by the nodes' attributes or `shardingCuts`; or "auto", balanced in cycles within memory.
  std::string virtualGraphMode = "off";
  /// With "auto", each IPU's share of the cycles.
  std::vector<float> virtualGraphSplitRatios;
  /// The wall-clock seconds that the search for an order of steps with less live memory may take.
  double timeLimitScheduler = 1e9;
  /// How many steps that search may move.
  int64_t swapLimitScheduler = static_cast<int64_t>(1e9);

  /// Has no effect: it tames a quadratic algorithm of PopART's that this compiler does not have.
  int transitiveClosureOptimizationThreshold = 100000;

  /// Starts each input on the tile where the one before ended, so that small ones do not pile up on tile 0.
  bool createHostTransferableTensorWithOffset = false;

  /// Has no effect, for the same reason.
  bool enableEfficientOverlapIOTopoCons = false;

  // PopRT converts a model in a separate Python step. Here the compiler does it, steered by the options below.

  /// Whole shapes, by input name. They may fill only dimensions that the model leaves open, and a -1 fills none.
  std::map<std::string, std::vector<int64_t>> inputShapes;

  /// Sizes of symbolic dimensions, by the dimension's name.
  std::map<std::string, int64_t> dimensions;

  /// If not 0, the size of each input's first dimension where the model leaves it open.
  int64_t batchSize = 0;

  /// Inputs to make constant, by name. An input that decides a shape must be among them.
  std::map<std::string, BoundInput> boundInputs;

  /// "fp16" stores float32 weights and activations as float16. "fp8" also gives float8 operands to matmuls and
  /// convolutions, and "fp8_weight" float8 weights alone. Inputs and outputs keep their types.
  std::string precision = "fp32";

  /// ONNX operator types that stay in float32 at any precision.
  std::vector<std::string> fp16SkipOpTypes;
  /// ONNX nodes that "fp8" and "fp8_weight" leave in float16.
  std::vector<std::string> fp8SkipOpNames;
  /// Real requests, by input name, from which "fp8" chooses the activations' scales. Any number of samples lie along
  /// the first axis.
  std::map<std::string, BoundInput> calibrationInputs;
  /// In place of those, by node name: the largest magnitude of a product's input. "*" stands for all other products.
  std::map<std::string, double> fp8InputRanges;

  /// Makes a text model take packs of requests from PackRunner. Its shapes, [rows, tokens], are then those of a pack.
  bool pack = false;

  /// The most requests in a pack. 0 means 2.5 for each row or, with ipuVersion "cpu", up to one for each token.
  int64_t packMaxValidNum = 0;

  /// The input that is 1 for a token and 0 for padding, unless it is "attention_mask", "input_mask" or "mask".
  std::string packMaskInput = "";

  /// PopRT's sharding list, for virtualGraphMode "manual". The nodes that are left go to one further IPU and stage.
  std::vector<ShardingCut> shardingCuts;
};

}  // namespace poprt::compiler
