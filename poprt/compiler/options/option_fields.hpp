// The one list of CompilerOptions' fields, for the engine cache and for reading them from the command line.
#pragma once

#include <string_view>

#include "poprt/compiler/compiler_options.hpp"

namespace poprt::compiler::inline options {

struct OptionField {
  std::string_view name;
  std::string_view key;  // As --compiler_options spells it.
};

/// Calls `visit(field, memberPointer)` for all but the callback and the fields that hold shapes, tensors or cuts.
void forEachOptionField(const auto& visit) {
  using Options = CompilerOptions;
  const auto field = [&](OptionField description, auto member) { visit(description, member); };
  field({"numIpus", "num_ipus"}, &Options::numIpus);
  field({"ipuVersion", "ipu_version"}, &Options::ipuVersion);
  field({"batchesPerStep", "batches_per_step"}, &Options::batchesPerStep);
  field({"partialsType", "partials_type"}, &Options::partialsType);
  field({"availableMemoryProportion", "available_memory_proportion"}, &Options::availableMemoryProportion);
  field({"numIOTiles", "num_io_tiles"}, &Options::numIOTiles);
  field({"enableModelFusion", "enable_model_fusion"}, &Options::enableModelFusion);
  field({"enablePrefetchDatastreams", "enable_prefetch_datastreams"}, &Options::enablePrefetchDatastreams);
  field({"streamBufferingDepth", "stream_buffering_depth"}, &Options::streamBufferingDepth);
  field({"enablePadConvChannel", "enable_pad_conv_channel"}, &Options::enablePadConvChannel);
  field({"serializeIr", "serialize_ir"}, &Options::serializeIr);
  field({"serializedIrDest", "serialized_ir_dest"}, &Options::serializedIrDest);
  field({"enableGatherSimplifier", "enable_gather_simplifier"}, &Options::enableGatherSimplifier);
  field({"engineOptions", "engine_options"}, &Options::engineOptions);
  field({"showCompilationProgressBar", "show_compilation_progress_bar"}, &Options::showCompilationProgressBar);
  field({"customPatterns", "custom_patterns"}, &Options::customPatterns);
  field({"customTransformApplierSettings", "custom_transform_applier_settings"},
        &Options::customTransformApplierSettings);
  field({"opaqueBlobs", "opaque_blobs"}, &Options::opaqueBlobs);
  field({"use128BitConvUnitLoad", "use_128bit_conv_unit_load"}, &Options::use128BitConvUnitLoad);
  field({"enableMultiStageReduce", "enable_multi_stage_reduce"}, &Options::enableMultiStageReduce);
  field({"enableFastReduce", "enable_fast_reduce"}, &Options::enableFastReduce);
  field({"enableOutlining", "enable_outlining"}, &Options::enableOutlining);
  field({"groupHostSync", "group_host_sync"}, &Options::groupHostSync);
  field({"rearrangeStreamsOnHost", "rearrange_streams_on_host"}, &Options::rearrangeStreamsOnHost);
  field({"rearrangeAnchorsOnHost", "rearrange_anchors_on_host"}, &Options::rearrangeAnchorsOnHost);
  field({"outlineThreshold", "outline_threshold"}, &Options::outlineThreshold);
  field({"enableNonStableSoftmax", "enable_non_stable_softmax"}, &Options::enableNonStableSoftmax);
  field({"enablePipelining", "enable_pipelining"}, &Options::enablePipelining);
  field({"enableEngineCaching", "enable_engine_caching"}, &Options::enableEngineCaching);
  field({"cachePath", "cache_path"}, &Options::cachePath);
  field({"constantWeights", "constant_weights"}, &Options::constantWeights);
  field({"subgraphCopyingStrategy", "subgraph_copying_strategy"}, &Options::subgraphCopyingStrategy);
  field({"virtualGraphMode", "virtual_graph_mode"}, &Options::virtualGraphMode);
  field({"virtualGraphSplitRatios", "virtual_graph_split_ratios"}, &Options::virtualGraphSplitRatios);
  field({"timeLimitScheduler", "time_limit_scheduler"}, &Options::timeLimitScheduler);
  field({"swapLimitScheduler", "swap_limit_scheduler"}, &Options::swapLimitScheduler);
  field({"transitiveClosureOptimizationThreshold", "transitive_closure_optimization_threshold"},
        &Options::transitiveClosureOptimizationThreshold);
  field({"createHostTransferableTensorWithOffset", "create_host_transferable_tensor_with_offset"},
        &Options::createHostTransferableTensorWithOffset);
  field({"enableEfficientOverlapIOTopoCons", "enable_efficient_overlap_io_topo_cons"},
        &Options::enableEfficientOverlapIOTopoCons);
  field({"precision", "precision"}, &Options::precision);
  field({"fp16SkipOpTypes", "fp16_skip_op_types"}, &Options::fp16SkipOpTypes);
  field({"fp8SkipOpNames", "fp8_skip_op_names"}, &Options::fp8SkipOpNames);
  field({"pack", "pack"}, &Options::pack);
  field({"packMaxValidNum", "pack_max_valid_num"}, &Options::packMaxValidNum);
  field({"packMaskInput", "pack_mask_input"}, &Options::packMaskInput);
}

}  // namespace poprt::compiler::inline options
