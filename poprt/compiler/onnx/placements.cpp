#include "poprt/compiler/onnx/placements.hpp"

#include <algorithm>

#include "poprt/compiler/onnx/node_order.hpp"
#include "runtime/program/tile_plan.hpp"

namespace poprt::compiler::onnx {

namespace {

std::optional<int64_t> integerAttribute(const ::onnx::NodeProto& node, std::string_view name) {
  const auto found =
      std::ranges::find_if(node.attribute(), [&](const ::onnx::AttributeProto& each) { return each.name() == name; });
  if (found == node.attribute().end()) return std::nullopt;
  if (found->type() != ::onnx::AttributeProto::INT) fail("attribute '{}' must be an integer", name);
  return found->i();
}

}  // namespace

Placements::Placements(std::span<const ::onnx::NodeProto* const> nodes, const CompilerOptions& options)
    : options_(options) {
  if (options.shardingCuts.empty()) return;
  withContext([] { return "shardingCuts (--manual_sharding_config)"; }, [&] { applyCuts(nodes); });
}

void Placements::applyCuts(std::span<const ::onnx::NodeProto* const> nodes) {
  struct Cut {
    Placement place;
    bool found = false;
  };
  std::map<std::string, Cut> cuts;
  Placement rest;
  for (const auto& [name, device, stage] : options_.shardingCuts) {
    if (device < 0 || device >= options_.numIpus)
      fail("node '{}' has device {}, but numIpus (num_ipus) is {}", name, device, options_.numIpus);
    if (stage < -1 || stage >= kMaxStages)
      fail("node '{}' has stage {}, which is not from 0 to {}", name, stage, kMaxStages - 1);
    const Placement place{device, stage < 0 ? device : stage};
    if (!cuts.try_emplace(name, place).second) fail("node '{}' is listed twice", name);
    rest = {std::max(rest.ipu, place.ipu + 1), std::max(rest.stage, place.stage + 1)};
  }

  std::unordered_map<std::string, const ::onnx::NodeProto*> producers;
  for (const ::onnx::NodeProto* node : nodes) {
    for (const std::string& output : node->output()) {
      if (!output.empty()) producers[output] = node;
    }
    const auto cut = cuts.find(displayName(*node));
    if (cut == cuts.end()) continue;
    if (std::exchange(cut->second.found, true)) fail("several nodes are named '{}'", cut->first);
    for (std::vector pending{node}; !pending.empty();) {
      const ::onnx::NodeProto* claimed = pending.back();
      pending.pop_back();
      if (!byCuts_.emplace(claimed, cut->second.place).second) continue;
      for (const std::string& input : namesReadBy(*claimed)) {
        if (producers.contains(input)) pending.push_back(producers.at(input));
      }
    }
  }
  for (const auto& [name, cut] : cuts) {
    if (!cut.found) fail("the outputs depend on no node named '{}'", name);
  }

  for (const ::onnx::NodeProto* node : nodes) {
    if (byCuts_.emplace(node, rest).second && rest.ipu >= options_.numIpus) {
      fail("the nodes after the last cut, such as '{}', go to device {}, so numIpus (num_ipus) must be {}, not {}",
           displayName(*node), rest.ipu, rest.ipu + 1, options_.numIpus);
    }
  }
}

std::optional<Placement> Placements::of(const ::onnx::NodeProto& node) {
  Placement place;
  if (const auto claimed = byCuts_.find(&node); claimed != byCuts_.end()) {
    place = claimed->second;
  } else {
    const std::optional<int64_t> ipu = integerAttribute(node, kIpuAttribute);
    const std::optional<int64_t> stage = integerAttribute(node, kStageAttribute);
    if (stage && !ipu) fail("it has {} but no {}", kStageAttribute, kIpuAttribute);
    if (!ipu || (options_.ipuVersion == "cpu" && options_.virtualGraphMode != "manual")) return std::nullopt;
    if (options_.virtualGraphMode != "manual")
      fail("it has {}, which needs virtualGraphMode (virtual_graph_mode) manual, not {}", kIpuAttribute,
           options_.virtualGraphMode);
    if (*ipu < 0 || *ipu >= options_.numIpus)
      fail("its {} is {}, but numIpus (num_ipus) is {}", kIpuAttribute, *ipu, options_.numIpus);
    place = {*ipu, stage.value_or(*ipu)};
  }

  if (!options_.enablePipelining) place.stage = 0;
  if (place.stage < 0 || place.stage >= kMaxStages)
    fail("its pipeline stage is {}, which is not from 0 to {}", place.stage, kMaxStages - 1);
  if (const int64_t ipu = stageIpus_.try_emplace(place.stage, place.ipu).first->second;
      options_.enablePipelining && ipu != place.ipu) {
    fail("pipeline stage {} is on both IPU {} and IPU {}", place.stage, ipu, place.ipu);
  }
  return place;
}

void Placements::check(const Graph& graph) const {
  if (options_.virtualGraphMode == "manual" && stageIpus_.empty()) {
    fail(
        "virtualGraphMode (virtual_graph_mode) manual needs nodes with {} among those that the outputs depend on, or "
        "shardingCuts (--manual_sharding_config)",
        kIpuAttribute);
  }
  for (const Node& node : graph.nodes) {
    for (const Value operand : node.operands) {
      const Node& source = graph[operand];
      if (!node.placement || !source.placement || source.placement->stage <= node.placement->stage) continue;
      fail("node '{}' of pipeline stage {} needs the result of '{}', from the later stage {}", node.name,
           node.placement->stage, source.name, source.placement->stage);
    }
  }
}

}  // namespace poprt::compiler::onnx
