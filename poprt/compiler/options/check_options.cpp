#include "poprt/compiler/options/check_options.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "poprt/compiler/options/option_fields.hpp"
#include "poprt/logging.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/cycle_model.hpp"

namespace poprt::compiler::inline options {

namespace {

constexpr std::string_view kFittedPrefix = "fitted.";

constexpr auto kOnlyForTiles = std::to_array<std::string_view>(
    {"partialsType", "availableMemoryProportion", "use128BitConvUnitLoad", "enableMultiStageReduce", "enableFastReduce",
     "enablePadConvChannel", "batchesPerStep", "numIOTiles", "enablePrefetchDatastreams", "streamBufferingDepth",
     "groupHostSync", "rearrangeStreamsOnHost", "rearrangeAnchorsOnHost", "createHostTransferableTensorWithOffset",
     "timeLimitScheduler", "swapLimitScheduler", "enableOutlining", "outlineThreshold", "subgraphCopyingStrategy"});

void warnOfOptionsWithoutEffect(const CompilerOptions& options) {
  constexpr auto kOnlyForPopart =
      std::to_array<std::string_view>({"transitiveClosureOptimizationThreshold", "enableEfficientOverlapIOTopoCons"});
  const CompilerOptions defaults;
  forEachOptionField([&](const OptionField& field, auto member) {
    if (options.*member == defaults.*member) return;
    if (std::ranges::count(kOnlyForPopart, field.name) > 0)
      logging::warn("{} ({}) has no effect", field.name, field.key);
    if (options.ipuVersion == "cpu" && std::ranges::count(kOnlyForTiles, field.name) > 0)
      logging::warn("{} ({}) has no effect on the cpu target, which has no tiles", field.name, field.key);
  });
}

void checkSplitRatios(const CompilerOptions& options) {
  const std::vector<float>& ratios = options.virtualGraphSplitRatios;
  constexpr std::string_view kName = "virtualGraphSplitRatios (virtual_graph_split_ratios)";
  if (options.virtualGraphMode != "auto") fail("{} needs virtualGraphMode (virtual_graph_mode) auto", kName);
  if (std::ssize(ratios) != options.numIpus)
    fail("{} needs one entry for each of {} IPU(s), not {}", kName, options.numIpus, ratios.size());
  constexpr double kTolerance = 0.011;  // Lets 0.33 stand for a third.
  if (!std::ranges::all_of(ratios, [](float ratio) { return ratio > 0; }) ||
      std::abs(std::reduce(ratios.begin(), ratios.end(), 0.0) - 1) > kTolerance) {
    fail("{} must be above 0 and sum to 1", kName);
  }
}

void checkSharding(const CompilerOptions& options) {
  const std::string& mode = options.virtualGraphMode;
  if (mode != "off" && mode != "manual" && mode != "auto")
    fail("virtualGraphMode (virtual_graph_mode) must be off, manual or auto, not '{}'", mode);
  if (options.numIpus < 1 || options.numIpus > program::kMaxIpus)
    fail("numIpus (num_ipus) must be from 1 to {}, not {}", program::kMaxIpus, options.numIpus);
  if (options.numIpus > 1 && mode == "off")
    fail("numIpus (num_ipus) above 1 needs virtualGraphMode (virtual_graph_mode) manual or auto");
  if (options.enablePipelining && options.numIpus == 1)
    fail("enablePipelining (enable_pipelining) needs numIpus (num_ipus) above 1");
  if (!options.virtualGraphSplitRatios.empty()) checkSplitRatios(options);
  if (!options.shardingCuts.empty() && (mode != "manual" || options.enableModelFusion)) {
    fail(
        "shardingCuts (--manual_sharding_config) needs virtualGraphMode (virtual_graph_mode) manual, and a model that "
        "is not fused");
  }
}

}  // namespace

bool asksForChip(const CompilerOptions& options) {
  if (!options.ipuVersion.empty()) return options.ipuVersion != "cpu";
  const CompilerOptions defaults;
  bool asks =
      options.virtualGraphMode != defaults.virtualGraphMode || options.engineOptions.contains("debug.allowOutOfMemory");
  forEachOptionField([&](const OptionField& field, auto member) {
    asks = asks || (options.*member != defaults.*member && std::ranges::count(kOnlyForTiles, field.name) > 0);
  });
  return asks;
}

std::map<std::string, double> refittedConstantsOf(const CompilerOptions& options) {
  std::map<std::string, double> constants;
  for (const auto& [name, text] : options.engineOptions) {
    if (!name.starts_with(kFittedPrefix)) continue;
    const std::optional<double> value = parseNumber<double>(text);
    if (!value) fail("engine option {} must be a number, not '{}'", name, text);
    constants[name.substr(kFittedPrefix.size())] = *value;
  }
  return constants;
}

void checkPrecision(const CompilerOptions& options) {
  const std::string& precision = options.precision;
  const bool float8 = precision == "fp8" || precision == "fp8_weight";
  if (precision != "fp32" && precision != "fp16" && !float8) {
    fail("unknown precision '{}'; it is fp32, fp16, fp8 or fp8_weight", precision);
  }
  if (precision == "fp32" && !options.fp16SkipOpTypes.empty())
    fail("fp16SkipOpTypes (--fp16_skip_op_types) needs precision fp16, fp8 or fp8_weight");
  if (!float8 && !options.fp8SkipOpNames.empty())
    fail("fp8SkipOpNames (--fp8_skip_op_names) needs precision fp8 or fp8_weight");
  if (precision != "fp8" && !options.calibrationInputs.empty())
    fail("calibrationInputs (--calibrate) needs precision fp8");
  for (const auto& [node, range] : options.fp8InputRanges) {
    if (precision != "fp8") fail("fp8InputRanges (--fp8_input_range) needs precision fp8");
    if (!std::isfinite(range) || range <= 0)
      fail("fp8InputRanges (--fp8_input_range) gives '{}' {}, which is not a positive number", node, range);
  }
  if (!float8) return;
  if (!options.constantWeights) fail("precision {} needs constantWeights (constant_weights)", precision);
  if (options.ipuVersion != "cpu" && !simulator::targetNamed(options.ipuVersion).hasFloat8) {
    fail("precision {} needs the target ipu21 or cpu; {} has no float8", precision, options.ipuVersion);
  }
  if (precision == "fp8" && options.partialsType == "float")
    fail("precision fp8 needs partialsType (partials_type) half, as on the chip");
}

void checkOptions(const CompilerOptions& options) {
  checkSharding(options);
  simulator::Chip::check(simulator::targetNamed(options.ipuVersion == "cpu" ? "" : options.ipuVersion),
                         options.numIOTiles);
  checkPrecision(options);
  if (options.partialsType != "half" && options.partialsType != "float") {
    fail("partialsType (partials_type) must be half or float, not '{}'", options.partialsType);
  }
  if (const float share = options.availableMemoryProportion; std::isnan(share) || share < 0 || share > 1) {
    fail("availableMemoryProportion (available_memory_proportion) must be from 0 to 1, not {}",
         options.availableMemoryProportion);
  }
  if (options.packMaxValidNum < 0) fail("packMaxValidNum (pack_max_valid_num) cannot be negative");
  if (!options.pack && (options.packMaxValidNum != 0 || !options.packMaskInput.empty())) {
    fail("packMaxValidNum (pack_max_valid_num) and packMaskInput (pack_mask_input) need pack");
  }
  if (options.pack && !options.constantWeights) fail("pack needs constantWeights (constant_weights)");
  if (options.batchesPerStep < 1) fail("batchesPerStep (batches_per_step) must be at least 1");
  if (options.streamBufferingDepth < 1) fail("streamBufferingDepth (stream_buffering_depth) must be at least 1");
  if (std::isnan(options.outlineThreshold)) fail("outlineThreshold (outline_threshold) is not a number");
  if (options.subgraphCopyingStrategy > 1)
    fail("subgraphCopyingStrategy (subgraph_copying_strategy) must be 0 (OnEnterAndExit) or 1 (JustInTime), not {}",
         options.subgraphCopyingStrategy);
  if (std::isnan(options.timeLimitScheduler) || options.timeLimitScheduler < 0)
    fail("timeLimitScheduler (time_limit_scheduler) must be 0 or more");
  if (options.swapLimitScheduler < 0) fail("swapLimitScheduler (swap_limit_scheduler) must be 0 or more");
  if (options.serializeIr == options.serializedIrDest.empty()) {
    fail("serializeIr (serialize_ir) and serializedIrDest (serialized_ir_dest) must be set together");
  }
  simulator::Fitted::with(refittedConstantsOf(options));
  warnOfOptionsWithoutEffect(options);
  for (const auto& [name, value] : options.engineOptions) {
    if (name.starts_with(kFittedPrefix)) continue;
    if (name != "debug.allowOutOfMemory") {
      logging::warn("engine option '{}' is unknown, and has no effect", name);
    } else if (value != "true" && value != "false") {
      fail("engine option {} must be 'true' or 'false', not '{}'", name, value);
    }
  }
}

}  // namespace poprt::compiler::inline options
