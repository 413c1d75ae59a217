// Where the user wants each node to run: by its attributes, or by CompilerOptions::shardingCuts.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include <onnx/onnx_pb.h>

#include "poprt/compiler/compiler_options.hpp"
#include "poprt/compiler/ir/graph.hpp"

namespace poprt::compiler::onnx {

constexpr std::string_view kIpuAttribute = "__ipu_number";
constexpr std::string_view kStageAttribute = "__pipeline_stage";

class Placements {
 public:
  /// `nodes` are in an order that they can run in.
  Placements(std::span<const ::onnx::NodeProto* const> nodes, const CompilerOptions& options);

  /// Nothing if the user has not said. Throws if the placement does not suit the options.
  std::optional<Placement> of(const ::onnx::NodeProto& node);

  /// Once all nodes are imported.
  void check(const Graph& graph) const;

 private:
  void applyCuts(std::span<const ::onnx::NodeProto* const> nodes);

  const CompilerOptions& options_;
  std::unordered_map<const ::onnx::NodeProto*, Placement> byCuts_;
  std::map<int64_t, int64_t> stageIpus_;
};

}  // namespace poprt::compiler::onnx
