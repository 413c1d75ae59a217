#include "poprt/compiler/archive.hpp"

#include "popef/Writer.hpp"
#include "poprt/compiler/plan/cpu_schedule.hpp"
#include "poprt/compiler/plan/pack_weights.hpp"
#include "poprt/compiler/plan/split_batches.hpp"
#include "poprt/compiler/plan/tile_planner.hpp"
#include "poprt/compiler/plan/widen_halves.hpp"
#include "runtime/ipu/target.hpp"

namespace poprt::compiler {
namespace {

void addAnchors(const Graph& graph, std::optional<uint32_t> fusedModel, CompiledModel& model) {
  const auto add = [&](popef::TensorType direction, const std::string& name, const TensorType& type) -> popef::Anchor& {
    popef::Anchor& anchor = model.metadata.anchors().emplace_back();
    anchor.setName(name);
    anchor.setHandle((direction == popef::TensorType::INPUT ? "h2d_" : "anchor_d2h_") + name);
    anchor.setTensorInfo(type.info());
    anchor.setType(direction);
    anchor.setFusedModel(fusedModel);
    return anchor;
  };
  for (const Node& node : graph.nodes) {
    if (node.isInput()) add(popef::TensorType::INPUT, node.name, node.type);
    if (const Weight* weight = node.weight()) {
      add(popef::TensorType::INPUT, node.name, node.type).setIsWeight(true);
      model.constants.addWeight(node.name, weight->initial);
    }
  }
  for (const Output& output : graph.outputs) add(popef::TensorType::OUTPUT, output.name, graph[output.value].type);
}

void record(const Packing& packing, popef::Metadata& metadata) {
  metadata.setPack(packing.settings);
  for (popef::Anchor& anchor : metadata.anchors()) {
    const auto& shapes = anchor.type() == popef::TensorType::INPUT ? packing.inputShapes : packing.outputShapes;
    if (const auto shape = shapes.find(anchor.name()); shape != shapes.end()) anchor.setRequestShape(shape->second);
  }
}

}  // namespace

CompiledModel lower(std::span<const Graph> graphs, const std::optional<Packing>& packing,
                    const CompilerOptions& options) {
  CompiledModel model;
  model.metadata.setExecutable(options.enableModelFusion ? "fused" : graphs.front().name);
  for (uint32_t index = 0; index < graphs.size(); ++index) {
    addAnchors(graphs[index], options.enableModelFusion ? std::optional(index) : std::nullopt, model);
  }
  if (packing) record(*packing, model.metadata);
  for (const Graph& graph : graphs) {
    model.program.append(
        scheduleForCpu(splitBatches(widenHalves(packWeights(graph, model.constants))), model.constants));
  }
  if (options.ipuVersion != "cpu") {
    model.program.tilePlan = std::make_shared<TilePlan>(planTiles(graphs, options, model.constants));
    model.metadata.setNumIpus(options.numIpus);
    model.metadata.setIpuVersion(sim::targetNamed(options.ipuVersion).version);
  }
  model.metadata.setDeviceIterations(options.batchesPerStep);
  return model;
}

void writeArchive(const CompiledModel& model, const CompilerOptions& options, std::ostream& out,
                  const StageProgress& progress) {
  const std::string& executable = model.metadata.executable();
  popef::Writer writer(out);
  writer.write(model.metadata);
  writer.createExecutable(executable)->stream << serialize(model.program);
  for (const auto& [name, contents] : options.opaqueBlobs)
    writer.createOpaqueBlob(name, executable)->stream << contents;

  double total = 1;  // The end of the archive counts as a byte.
  for (const auto& [name, constant] : model.constants.blobs()) total += static_cast<double>(constant.type().bytes());
  for (double written = 0; const auto& [name, constant] : model.constants.blobs()) {
    popef::TensorDataInfo info;
    info.setName(name);
    info.setExecutable(executable);
    info.setTensorInfo(constant.type().blobInfo());
    const Bytes bytes = constant.evaluate();
    writer.write(info, bytes.data(), bytes.size());
    written += static_cast<double>(bytes.size());
    progress(written / total);
  }
  writer.close();
  progress(1);
}

}  // namespace poprt::compiler
