#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "popef/Types.hpp"

namespace poprt::compiler {

/// A value that takes the place of a model's input.
struct BoundInput {
  popef::TensorInfo info;
  std::string data;  ///< Dense, row-major and little-endian.
};

/// PopRT's options, with its defaults. Those without a comment are refused at any other value.
struct CompilerOptions {
  int64_t numIpus = 1;

  /// "cpu" is the only target, and what the empty string means.
  std::string ipuVersion = "";

  int64_t batchesPerStep = 1;
  std::string partialsType = "half";
  float availableMemoryProportion = 0.6F;
  int64_t numIOTiles = 0;
  bool enableModelFusion = false;
  bool enablePrefetchDatastreams = true;
  unsigned streamBufferingDepth = 1;
  bool enablePadConvChannel = false;

  /// Writes the optimised graph as text to the file `serializedIrDest`.
  bool serializeIr = false;
  std::string serializedIrDest = "";

  /// Turns a Gather with evenly spaced constant indices into a slice.
  bool enableGatherSimplifier = true;

  /// The `cpu` target has none; each one given gets a warning.
  std::map<std::string, std::string> engineOptions;

  /// Draws a bar on stderr, if that is a terminal.
  bool showCompilationProgressBar = true;

  /// Called on the compiling thread with the progress and its maximum. Without it, progress goes to the info log.
  std::function<void(int, int)> compilationProgressLogger;

  std::vector<std::string> customPatterns;
  std::map<std::string, std::vector<std::string>> customTransformApplierSettings;

  /// Stored in the archive, for Executable::getOpaqueBlobs.
  std::map<std::string, std::string> opaqueBlobs;

  bool use128BitConvUnitLoad = false;
  bool enableMultiStageReduce = true;
  bool enableFastReduce = false;
  bool enableOutlining = true;
  bool groupHostSync = false;
  bool rearrangeStreamsOnHost = false;
  bool rearrangeAnchorsOnHost = true;
  float outlineThreshold = 1.0F;
  bool enableNonStableSoftmax = false;
  bool enablePipelining = false;
  bool enableEngineCaching = false;
  std::string cachePath = "";
  bool constantWeights = true;
  uint64_t subgraphCopyingStrategy = 0;
  std::string virtualGraphMode = "off";
  std::vector<float> virtualGraphSplitRatios;
  double timeLimitScheduler = 1e9;
  int64_t swapLimitScheduler = static_cast<int64_t>(1e9);

  /// Has no effect: it tames a quadratic algorithm of PopART's that this compiler does not have.
  int transitiveClosureOptimizationThreshold = 100000;

  bool createHostTransferableTensorWithOffset = false;

  /// Has no effect, for the same reason.
  bool enableEfficientOverlapIOTopoCons = false;

  // PopRT converts a model in a separate Python step. Here the compiler does it, steered by the options below.

  /// Whole shapes, by input name. They may fill only dimensions that the model leaves open.
  std::map<std::string, std::vector<int64_t>> inputShapes;

  /// Sizes of symbolic dimensions, by the dimension's name.
  std::map<std::string, int64_t> dimensions;

  /// If not 0, the size of each input's first dimension where the model leaves it open.
  int64_t batchSize = 0;

  /// Inputs to make constant, by name. An input that decides a shape must be among them.
  std::map<std::string, BoundInput> boundInputs;

  std::string precision = "fp32";
  bool pack = false;
};

}  // namespace poprt::compiler
