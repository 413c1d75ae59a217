#include "poprt/compiler/archive.hpp"

#include "popef/Writer.hpp"
#include "poprt/compiler/plan/cpu_schedule.hpp"
#include "poprt/compiler/plan/pack_weights.hpp"

namespace poprt::compiler {
namespace {

popef::Metadata describe(const Graph& graph) {
  popef::Metadata metadata;
  metadata.setExecutable(graph.name);
  const auto addAnchor = [&](popef::TensorType direction, const std::string& name, const TensorType& type) {
    popef::Anchor& anchor = metadata.anchors().emplace_back();
    anchor.setName(name);
    anchor.setHandle((direction == popef::TensorType::INPUT ? "h2d_" : "anchor_d2h_") + name);
    anchor.setTensorInfo(type.info());
    anchor.setType(direction);
  };
  for (const Node& node : graph.nodes) {
    if (node.isInput()) addAnchor(popef::TensorType::INPUT, node.name, node.type);
  }
  for (const Output& output : graph.outputs)
    addAnchor(popef::TensorType::OUTPUT, output.name, graph[output.value].type);
  return metadata;
}

}  // namespace

void writeArchive(const Graph& graph, const CompilerOptions& options, std::ostream& out,
                  const StageProgress& progress) {
  const Schedule schedule = scheduleForCpu(packWeights(graph));

  popef::Writer writer(out);
  writer.write(describe(graph));
  writer.createExecutable(graph.name)->stream << serialize(schedule.program);
  for (const auto& [name, contents] : options.opaqueBlobs)
    writer.createOpaqueBlob(name, graph.name)->stream << contents;

  double total = 1;  // The end of the archive counts as a byte.
  for (const auto& [name, constant] : schedule.constants) total += static_cast<double>(constant.type().bytes());
  for (double written = 0; const auto& [name, constant] : schedule.constants) {
    popef::TensorDataInfo info;
    info.setName(name);
    info.setExecutable(graph.name);
    info.setTensorInfo(constant.type().info());
    const Bytes bytes = constant.evaluate();
    writer.write(info, bytes.data(), bytes.size());
    written += static_cast<double>(bytes.size());
    progress(written / total);
  }
  writer.close();
  progress(1);
}

}  // namespace poprt::compiler
