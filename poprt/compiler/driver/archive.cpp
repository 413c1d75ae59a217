#include "poprt/compiler/driver/archive.hpp"

#include "popef/Writer.hpp"
#include "runtime/simulator/target.hpp"

namespace poprt::compiler::driver {
namespace {

/// An expression that is too deep to show whole gives way to the axis's place, such as "logits[1]".
std::vector<std::string> axisNamesOf(const std::string& tensor, const Sizes& shape) {
  std::vector<std::string> names;
  for (int64_t axis = 0; !shape.isFixed() && axis < std::ssize(shape); ++axis) {
    const std::string text = shape.at(axis).isFixed() ? "" : toString(shape.at(axis));
    names.push_back(text.find("...") == std::string::npos ? text : formatted("{}[{}]", tensor, axis));
  }
  return names;
}

void addAnchors(const Graph& graph, std::optional<uint32_t> fusedModel, popef::Metadata& metadata) {
  const auto add = [&](popef::TensorType direction, const std::string& name, const TensorType& type) -> popef::Anchor& {
    popef::Anchor& anchor = metadata.anchors().emplace_back();
    anchor.setName(name);
    anchor.setHandle((direction == popef::TensorType::INPUT ? "h2d_" : "anchor_d2h_") + name);
    anchor.setTensorInfo(type.anchorInfo());
    anchor.setAxisNames(axisNamesOf(name, type.shape));
    anchor.setType(direction);
    anchor.setFusedModel(fusedModel);
    return anchor;
  };
  for (const Node& node : graph.nodes) {
    if (node.isInput()) add(popef::TensorType::INPUT, node.name, node.type);
    if (node.weight() != nullptr) add(popef::TensorType::INPUT, node.name, node.type).setIsWeight(true);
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

popef::Metadata metadataOf(const OptimisedModel& model, const CompilerOptions& options) {
  popef::Metadata metadata;
  metadata.setExecutable(options.enableModelFusion ? "fused" : model.graphs.front().name);
  for (uint32_t index = 0; index < model.graphs.size(); ++index) {
    addAnchors(model.graphs[index], options.enableModelFusion ? std::optional(index) : std::nullopt, metadata);
  }
  if (model.packing) record(*model.packing, metadata);
  metadata.setDescription(model.description);
  metadata.setDeviceIterations(options.batchesPerStep);
  return metadata;
}

ConstantPool replaceableWeightsOf(std::span<const Graph> graphs) {
  ConstantPool pool;
  for (const Graph& graph : graphs) {
    for (const Node& node : graph.nodes) {
      if (const Weight* weight = node.weight()) pool.addWeight(node.name, weight->initial);
    }
  }
  return pool;
}

void addTilePlan(TilePlan plan, const ConstantPool& planConstants, const cpu::PackedWeights& packed,
                 CompiledModel& model) {
  std::map<std::string, std::string> nameInArchive;
  for (const auto& [name, constant] : planConstants.blobs()) {
    nameInArchive[name] = planConstants.isWeight(name) ? name : model.constants.add(packed.storedFormOf(constant));
  }
  for (Tensor& tensor : plan.program.tensors) {
    if (tensor.constant) tensor.constant = nameInArchive.at(*tensor.constant);
  }
  model.metadata.setNumIpus(plan.options.numIpus);
  model.metadata.setIpuVersion(simulator::targetNamed(plan.target).version);
  model.program.tilePlan = std::make_shared<TilePlan>(std::move(plan));
}

popef::TensorDataInfo blobInfoOf(const CompiledModel& model, const std::string& name, const Constant& constant) {
  popef::TensorDataInfo info;
  info.setName(name);
  info.setExecutable(model.metadata.executable());
  info.setTensorInfo(constant.type().blobInfo());
  return info;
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
    const Bytes bytes = constant.evaluate();
    writer.write(blobInfoOf(model, name, constant), bytes.data(), bytes.size());
    written += static_cast<double>(bytes.size());
    progress(written / total);
  }
  writer.close();
  progress(1);
}

}  // namespace poprt::compiler::driver
